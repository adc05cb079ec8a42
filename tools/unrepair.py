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
from wheelcheck.binary.base import BytesImage
from wheelcheck.binary.edit import Edit

_HASH = re.compile(r"(-[0-9a-f]{8,64})+(?=\.)")
_PATCH = re.compile(rb"# start delvewheel patch.*?# end delvewheel patch\r?\n", re.DOTALL)


def _undo_binary(path: Path, vendored: set[str]) -> None:
    binary = read_binary(BytesImage(path.read_bytes()))[0]
    renames = {entry.library: _HASH.sub("", entry.library) for entry in binary.imports if entry.library in vendored}
    if binary.format == "Mach-O":
        names = {entry.library: entry.library.rpartition("/")[2] for entry in binary.imports}
        renames = {old: f"@rpath/{name}" for old, name in names.items() if name in vendored}
        if renames or path.name in vendored:
            edit_binary(path, binary, Edit(renames, f"@rpath/{path.name}" if path.name in vendored else None))
    elif binary.format == "PE":
        if renames:
            edit_binary(path, binary, Edit(renames))
    elif renames or path.name in vendored:
        patchelf = Path(sys.executable).with_name("patchelf")
        changes = [word for old, new in renames.items() for word in ("--replace-needed", old, new)]
        changes += ["--set-soname", _HASH.sub("", path.name)] * (path.name in vendored)
        for flags in (changes, ["--remove-rpath"]):
            subprocess.run([patchelf, *flags, path], check=True)


def unrepair(wheel: Path, folder: Path) -> Path:
    """Returns the wheel as it was built. What had been vendored is put in `folder`/libraries."""
    tree, libraries = folder / "tree", folder / "libraries"
    libraries.mkdir(parents=True)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tree)
    vendored = {path for path in (*tree.glob("*.libs/*"), *tree.glob("**/*.dylibs/*")) if path.is_file()}
    for path in [path for path in tree.rglob("*") if path.is_file()]:
        if path.name == "__init__.py":
            path.write_bytes(_PATCH.sub(b"", path.read_bytes()))
        elif re.search(r"\.(dll|pyd|so|dylib)(\.|$)", path.name) and format_of(path.read_bytes()[:8]):
            _undo_binary(path, {library.name for library in vendored})
    for path in vendored:
        path.rename(libraries / _HASH.sub("", path.name))
    for path in tree.glob("*.dist-info/DELVEWHEEL"):
        path.unlink()
    subprocess.run([sys.executable, "-m", "wheel", "pack", tree, "-d", folder], check=True, stdout=subprocess.DEVNULL)
    return next(folder.glob("*.whl"))


def round_trip(wheel: Path, verify_flags: list[str]) -> bool:
    def run(*arguments: object) -> int:
        command = [sys.executable, "-m", "wheelcheck", *arguments, "-q", "--no-index", "-f", wheel.parent]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        print(f"  {arguments[0]}: {(done.stdout + done.stderr).strip().splitlines()[-1]}", flush=True)
        return done.returncode

    print(wheel.name)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        built = unrepair(wheel, folder)
        return (
            run("audit", built) == 1
            and run("repair", "--no-update-tags", "--add-path", folder / "libraries", built) == 0
            and run(
                *(["audit"] if "-macosx" in built.name else ["verify", *verify_flags]), Path("wheelhouse", built.name)
            )
            == 0
        )


if __name__ == "__main__":
    split = [*sys.argv, "--"].index("--")
    if split < 2:
        sys.exit(__doc__)
    sys.exit(not all([round_trip(Path(wheel), sys.argv[split + 1 :]) for wheel in sys.argv[1:split]]))  # noqa: C419
