"""This module defines the options of `repair`. Many have the names that auditwheel, delvewheel and delocate use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from wheelcheck.options.table import (
    PATH_SEPARATORS,
    Options,
    StrPath,
    many,
    number,
    pairs,
    switch,
    text,
    tristate,
)

split_list = partial(many, separators=PATH_SEPARATORS)


@dataclass(frozen=True, kw_only=True)
class RepairOptions(Options):
    """These options say how wheels are repaired."""

    wheel_dir: StrPath = text("wheelhouse", "DIR", "Where to write. Default: wheelhouse.", short="-w", path=True)
    dry_run: bool = switch("Print the plan, and write nothing.", overrides=("extract_dir", "sign_command"))
    add_path: Sequence[StrPath] = split_list("DIRS", "Look for libraries here first.", path=True)
    include: Sequence[str] = split_list(
        "GLOBS", "Vendor these too, and repair them as if something loaded them.", aliases=("--add-dll",)
    )
    include_data: Sequence[str] = many(
        "SOURCE=DEST", "Copy a file or folder to DEST in the wheel. Binaries in it are repaired.", path=True
    )
    set_env: Mapping[str, str] = pairs(
        "NAME=DEST", "On import, set this variable to where DEST is installed, unless the user has set it."
    )
    exclude: Sequence[str] = split_list(
        "GLOBS",
        "Never vendor these. They are assumed, unless a dependency has them.",
        short="-e",
        aliases=("--no-dll",),
    )
    ignore_existing: bool = switch(
        "Keep the names of what the wheel's own DLLs import.", aliases=("--ignore-in-wheel",)
    )
    with_mangle: bool = switch("With --ignore-existing, hash those names after all.")
    analyze_existing: bool = switch("Also repair the DLLs that nothing is seen to load.")
    analyze_existing_exes: bool = switch("Also repair the programs outside the scripts folder.")
    no_mangle: Sequence[str] = split_list("GLOBS", "Vendor these under their own names.")
    no_mangle_all: bool = switch("Vendor everything under its own name.", overrides=("no_mangle", "with_mangle"))
    strip: bool = switch("Run strip on the Linux binaries that are written. Windows files never need it.")
    lib_sdir: str = text(
        ".libs", "SUFFIX", "Ends the name of the vendored libraries' folder. Default: .libs.", short="-L"
    )
    namespace_pkg: Sequence[str] = split_list("PACKAGES", "Leave these packages' __init__.py alone.")
    custom_patch: bool = switch("Patch in place of each line `# delvewheel: patch`.")
    include_symbols: bool = switch("Vendor .pdb files too.")
    include_imports: bool = switch("Vendor .lib files too. Their DLLs keep their names.")
    no_diagnostic: bool = switch("Accepted for delvewheel's sake: no command line is ever recorded.")
    extract_dir: StrPath | None = text(None, "DIR", "Also unpack the result here.", path=True)
    keep_signed: bool = switch("Leave signed files unedited.")
    sign_command: str | None = text(
        None, "COMMAND", "Run on each new or edited binary, before RECORD. {file} is its path."
    )
    license: Mapping[str, StrPath] = pairs(
        "GLOB=FILE", "Ship this licence text for the vendored libraries that match.", path=True
    )
    plat: str | None = text(
        None,
        "TAG",
        "Linux and Android: the tag to meet. Default: AUDITWHEEL_PLAT, or on Linux the oldest that fits.",
        envvar="AUDITWHEEL_PLAT",
    )
    only_plat: bool = switch("Linux: add no older tag to that of --plat.")
    require_archs: Sequence[str] = many(
        "ARCH,ARCH", "macOS: every binary must have these architectures.", separators=","
    )
    zip_compression_level: int | None = number(
        None,
        "Compress every member anew, at this level from 0 to 9.",
        short="-z",
        minimum=0,
        envvar="AUDITWHEEL_ZIP_COMPRESSION_LEVEL",
    )
    no_update_tags: bool = switch("Keep the wheel's platform tags.", overrides=("only_plat",))
    ldpaths: str | None = text(
        None, "DIRS", "Linux and Android: look here, in place of LD_LIBRARY_PATH and the system's folders."
    )
    disable_isa_ext_check: bool = switch("Linux: allow binaries that need x86-64-v2 or more.")
    allow_pure_python_wheel: bool = switch("Accepted for auditwheel's sake: a pure wheel is always copied.")
    ignore_missing_dependencies: bool = switch("Assume that users have the libraries that are not found.")
    require_target_macos_version: str | None = text(
        None,
        "VERSION",
        "macOS: the oldest release to serve. Default: MACOSX_DEPLOYMENT_TARGET, or what the binaries need.",
        envvar="MACOSX_DEPLOYMENT_TARGET",
    )
    sanitize_rpaths: bool | None = tristate(
        "Drop the build machine's run paths from every macOS binary, or from none. Default: from edited files."
    )
    executable_path: StrPath | None = text(
        None, "DIR", "macOS: what @executable_path means on this machine. Default: Python's folder.", path=True
    )
    check_archs: bool = switch("macOS: a library must have every architecture of what links to it.", short="-k")
