"""Making wheels, and installing them as plainly as can be."""

import base64
import csv
import hashlib
import io
import zipfile
from pathlib import Path

from tests.support.native import pe

WINDOWS = "cp312-cp312-win_amd64"
DLLS_ONLY = "py3-none-win_amd64"
LINUX = "cp39-abi3-manylinux_2_28_x86_64"
MAC = "cp39-abi3-macosx_11_0_arm64"
IMPORTS_EXT = "from ._ext import answer\n"
ADDS_LIB = "import os\nos.add_dll_directory(os.path.join(os.path.dirname(__file__), 'lib'))\n"
PRELOADS_CORE = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'lib', 'core.dll'))\n"


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def make_wheel(
    folder,
    files,
    name="app",
    version="1.0",
    tag=WINDOWS,
    requires=(),
    headers="",
    after=None,
    method=zipfile.ZIP_DEFLATED,
):
    """`after` changes files once RECORD has been written; None removes one."""
    info = f"{name}-{version}.dist-info"
    lines = "".join(f"Requires-Dist: {line}\n" for line in requires)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{lines}{headers}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files = {path: data.encode() if isinstance(data, str) else data for path, data in files.items()}
    record = io.StringIO()
    rows = [(path, record_hash(data), len(data)) for path, data in files.items()]
    csv.writer(record, lineterminator="\n").writerows([*rows, (f"{info}/RECORD", "", "")])
    path = Path(folder, f"{name}-{version}-{tag}.whl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method) as archive:
        for member, data in (files | {f"{info}/RECORD": record.getvalue()} | (after or {})).items():
            if data is not None:
                entry = zipfile.ZipInfo(member, (2024, 5, 6, 7, 8, 10))
                entry.external_attr = (0o100755 if "/scripts/" in member else 0o100644) << 16
                archive.writestr(entry, data, method)
    return path


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def install(wheels, site, data, scripts):
    for wheel in wheels:
        for name, content in members(wheel).items():
            top, *rest = name.split("/", 2)
            path = (
                {"data": data, "scripts": scripts}.get(rest[0], site) / rest[1]
                if top.endswith(".data")
                else site / name
            )
            if not name.endswith("/"):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                path.chmod(0o755)


def ext(needs=None, **options):
    """The usual extension: it needs `core` from core.dll."""
    return pe("_ext.pyd", (), {"core.dll": ["core"]} if needs is None else needs, **options)


def core(needs=None, **options):
    return pe("core.dll", ("core",), needs, **options)


def core_with_codec(**options):
    return core({"codec.dll": ["codec"]}, **options)


def codec(**options):
    return pe("codec.dll", ("codec",), **options)


def app(init=IMPORTS_EXT, **files):
    """A package `app` with the usual extension. In the names of more files, `__` is a slash and `_dll` is `.dll`."""
    more = {
        "app/" + name.replace("__", "/").replace("_dll", ".dll").replace("_py", ".py"): data
        for name, data in files.items()
    }
    return {"app/__init__.py": init, "app/_ext.pyd": ext(), **more}
