from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from wheelcheck.options.table import PATH_SEPARATORS, Options, StrPath, many, pairs, switch, text

split_list = partial(many, separators=PATH_SEPARATORS)


@dataclass(frozen=True, kw_only=True)
class RepairOptions(Options):
    """How wheels are repaired."""

    wheel_dir: StrPath = text("wheelhouse", "DIR", "Where to write. Default: wheelhouse.", short="-w", path=True)
    dry_run: bool = switch("Print the plan, and write nothing.")
    add_path: Sequence[StrPath] = split_list("DIRS", "Look for libraries here, before PATH.", path=True)
    include: Sequence[str] = split_list("NAMES", "Vendor these too, under their own names.", aliases=("--add-dll",))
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
    analyze_existing: bool = switch("Also mend the DLLs that nothing is seen to load.")
    analyze_existing_exes: bool = switch("Also mend the programs outside the scripts folder.")
    no_mangle: Sequence[str] = split_list("GLOBS", "Vendor these under their own names.")
    no_mangle_all: bool = switch("Vendor everything under its own name.")
    strip: bool = switch("Run strip on the Linux binaries that are written. Windows files never need it.")
    lib_sdir: str = text(
        ".libs", "SUFFIX", "Ends the name of the vendored libraries' folder. Default: .libs.", short="-L"
    )
    namespace_pkg: Sequence[str] = split_list("PACKAGES", "Leave these packages' __init__.py alone.")
    custom_patch: bool = switch("Patch in place of each line `# delvewheel: patch`.")
    include_symbols: bool = switch("Vendor .pdb files too.")
    include_imports: bool = switch("Vendor .lib files too.")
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
        "Linux: the policy to meet. Default: AUDITWHEEL_PLAT, or the oldest that fits.",
        envvar="AUDITWHEEL_PLAT",
    )
    only_plat: bool = switch("Linux: add no older tag to that of --plat.")
    require_archs: Sequence[str] = many(
        "ARCH,ARCH", "macOS: every binary must have these architectures.", separators=","
    )
