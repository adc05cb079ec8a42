"""Undo the repair of published wheels, repair them again, and load every extension. A macOS wheel is only audited.

    python -m tools.unrepair WHEEL... -- [FLAGS FOR wheelcheck verify]

On Linux, a Windows wheel needs `--python PYTHON.EXE` among those flags. Dependencies come from the wheels' own folder.
A C++ runtime that is older than the toolset is not vendored, so put a newer one on PATH. The results go to wheelhouse/.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from wheelcheck.binary import edit_binary, format_of, read_binary
from wheelcheck.binary.base import Binary, BytesImage
from wheelcheck.binary.edit import Edit

_HASH = re.compile(r"(-[0-9a-f]{8,64})+(?=\.)")
_PATCH = re.compile(rb"# start delvewheel patch.*?# end delvewheel patch\r?\n", re.DOTALL)
_BINARY_NAME = re.compile(r"\.(dll|pyd|so|dylib)(\.|$)")


def _undo_binary(path: Path, vendored: set[str]) -> None:
    """Make a binary name the vendored libraries as it did before its repair."""
    binary = read_binary(BytesImage(path.read_bytes()))[0]
    if binary.format == "Mach-O":
        _undo_macho(path, binary, vendored)
        return
    renames = {entry.library: _HASH.sub("", entry.library) for entry in binary.imports if entry.library in vendored}
    if binary.format == "ELF":
        _undo_elf(path, renames, is_vendored=path.name in vendored)
    elif renames:
        edit_binary(path, binary, Edit(renames))


def _undo_macho(path: Path, binary: Binary, vendored: set[str]) -> None:
    renames = {}
    for entry in binary.imports:
        name = entry.library.rpartition("/")[2]
        if name in vendored:
            renames[entry.library] = f"@rpath/{name}"
    identity = None
    if path.name in vendored:
        identity = f"@rpath/{path.name}"
    if renames or identity:
        edit_binary(path, binary, Edit(renames, identity))


def _undo_elf(path: Path, renames: dict[str, str], *, is_vendored: bool) -> None:
    flags = []
    for old, new in renames.items():
        flags += ["--replace-needed", old, new]
    if is_vendored:
        flags += ["--set-soname", _HASH.sub("", path.name)]
    if flags:
        patchelf = Path(sys.executable).with_name("patchelf")
        subprocess.run([patchelf, *flags, path], check=True)
        subprocess.run([patchelf, "--remove-rpath", path], check=True)


def unrepair(wheel: Path, folder: Path) -> Path:
    """Return the wheel as it was built. What had been vendored is put in `folder`/libraries."""
    tree = folder / "tree"
    libraries = folder / "libraries"
    libraries.mkdir(parents=True)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tree)
    vendored = {path for path in (*tree.glob("*.libs/*"), *tree.glob("**/*.dylibs/*")) if path.is_file()}
    for path in [path for path in tree.rglob("*") if path.is_file()]:
        if path.name == "__init__.py":
            path.write_bytes(_PATCH.sub(b"", path.read_bytes()))
        elif _BINARY_NAME.search(path.name) and format_of(path.read_bytes()[:8]):
            _undo_binary(path, {library.name for library in vendored})
    for path in vendored:
        path.rename(libraries / _HASH.sub("", path.name))
    for path in tree.glob("*.dist-info/DELVEWHEEL"):
        path.unlink()
    subprocess.run([sys.executable, "-m", "wheel", "pack", tree, "-d", folder], check=True, stdout=subprocess.DEVNULL)
    return next(folder.glob("*.whl"))


def round_trip(wheel: Path, verify_flags: list[str]) -> bool:
    """Tell whether the wheel fails its audit once its repair is undone, and works again after wheelcheck's."""

    def run(*arguments: object) -> int:
        command = [sys.executable, "-m", "wheelcheck", *arguments, "-q", "--no-index", "-f", wheel.parent]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        print(f"  {arguments[0]}: {(done.stdout + done.stderr).strip().splitlines()[-1]}", flush=True)
        return done.returncode

    print(wheel.name)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        built = unrepair(wheel, folder)
        if run("audit", built) != 1:
            return False
        if run("repair", "--no-update-tags", "--add-path", folder / "libraries", built) != 0:
            return False
        repaired = Path("wheelhouse", built.name)
        if "-macosx" in built.name:
            return run("audit", repaired) == 0
        return run("verify", *verify_flags, repaired) == 0


def main() -> None:
    wheels = sys.argv[1:]
    verify_flags = []
    if "--" in wheels:
        separator = wheels.index("--")
        verify_flags = wheels[separator + 1 :]
        wheels = wheels[:separator]
    if not wheels:
        sys.exit(__doc__)
    results = [round_trip(Path(wheel), verify_flags) for wheel in wheels]
    if not all(results):
        sys.exit(1)


if __name__ == "__main__":
    main()
