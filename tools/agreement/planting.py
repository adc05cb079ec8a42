"""This module plants a fault in a copy of a wheel. The copy has a true RECORD, so the fault is all that is wrong."""

import csv
import io
import re
import zipfile
from pathlib import Path

from tests.support.wheels import members, record_hash
from tools.agreement.downloads import project_of
from tools.agreement.entries import AgreementError, Fault, Kind
from tools.agreement.symbols import read_symbols

# The value of a header may go on in indented lines.
_REQUIRES_DIST = re.compile(rb"^Requires-Dist:(.*\n?(?:[ \t].*\n?)*)", re.MULTILINE)


def plant(fault: Fault, wheel: Path, folder: Path, compression: int = zipfile.ZIP_DEFLATED) -> Path:
    """Writes the broken copy into `folder` under the wheel's own name, and returns its path."""
    files = members(wheel)
    if fault.member and fault.member not in files:
        raise AgreementError(f"{wheel.name} has no file {fault.member}")

    match fault.kind:
        case Kind.LIBRARY_LEFT_OUT | Kind.EXTENSION_LEFT_OUT:
            del files[fault.member]
        case Kind.LIBRARY_MOVED:
            files[fault.becomes] = files.pop(fault.member)
        case Kind.EXPORT_RENAMED:
            files[fault.member] = _rename_export(files[fault.member], fault)
        case Kind.REQUIREMENT_DROPPED:
            metadata = _dist_info_file(files, "METADATA")
            files[metadata] = _drop_requirement(files[metadata], fault)

    broken = folder / wheel.name
    _write_wheel(broken, files, _file_modes(wheel), compression)
    return broken


def required_projects(wheel: Path) -> set[str]:
    """Returns every project that the wheel's METADATA names, whatever its marker."""
    files = members(wheel)
    metadata = files[_dist_info_file(files, "METADATA")]
    return {_project_in(header) for header in _REQUIRES_DIST.finditer(_headers_of(metadata))}


def _dist_info_file(files: dict[str, bytes], name: str) -> str:
    # A vendored package may have a dist-info folder of its own, deeper in the wheel.
    [member] = [member for member in files if re.fullmatch(rf"[^/]+\.dist-info/{name}", member)]
    return member


def _headers_of(metadata: bytes) -> bytes:
    """Returns METADATA without the description, which follows the first empty line."""
    return re.split(rb"(?<=\n)\r?\n", metadata, maxsplit=1)[0]


def _project_in(header: re.Match[bytes]) -> str:
    return project_of(" ".join(header[1].decode().split()))


def _drop_requirement(metadata: bytes, fault: Fault) -> bytes:
    def keep_others(header: re.Match[bytes]) -> bytes:
        if _project_in(header) == fault.name:
            return b""
        return header[0]

    headers = _headers_of(metadata)
    remaining = _REQUIRES_DIST.sub(keep_others, headers)
    if remaining == headers:
        raise AgreementError(f"{fault.pin} does not require {fault.name}")
    return remaining + metadata[len(headers) :]


def _rename_export(content: bytes, fault: Fault) -> bytes:
    symbols = read_symbols(content)
    if symbols is None or fault.name not in symbols.exports:
        raise AgreementError(f"{fault.member} has no export {fault.name} that can be renamed")
    if len(fault.becomes) != len(fault.name):
        raise AgreementError(f"the new name of {fault.name} must be as long as the old one")
    # An ELF file's hash table is left as it is. The loader then finds neither name, and nothing asks for the new one.
    start = symbols.exports[fault.name]
    return content[:start] + fault.becomes.encode() + content[start + len(fault.name) :]


def _file_modes(wheel: Path) -> dict[str, int]:
    with zipfile.ZipFile(wheel) as archive:
        return {info.filename: info.external_attr for info in archive.infolist()}


def _write_wheel(path: Path, files: dict[str, bytes], modes: dict[str, int], compression: int) -> None:
    record_name = _dist_info_file(files, "RECORD")
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in files.items():
            if member == record_name or member.endswith("/"):
                continue
            info = zipfile.ZipInfo(member)
            # A program must stay executable. A moved library has no mode under its new name, and needs none.
            info.external_attr = modes.get(member, 0)
            archive.writestr(info, content, compression, compresslevel=1)
            rows.writerow([member, record_hash(content), len(content)])
        rows.writerow([record_name, "", ""])
        archive.writestr(record_name, record.getvalue())
