"""Which Python files a search path patch goes into."""

from __future__ import annotations

import re
from functools import cached_property

from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.plan import RefusalError
from wheelcheck.startup.parsing import MAX_SOURCE_SIZE

CUSTOM_MARKER = re.compile(
    rb"(?m)(?:^|(?<=\A\xef\xbb\xbf))#[ \t]*(?:delvewheel|wheelcheck)[ \t]*:[ \t]*patch[ \t]*(?:\r\n|\n|\Z)"
)
_NOT_CODE = re.compile(rb'#.*|(?s:""".*?""")|\b(try|except|ImportError|pass)\b|:|(import|from) pkg.*')
_NAMESPACE_DECLARATION = re.compile(rb".*(extend_path|declare_namespace)\(.*")


class Anchors:
    def __init__(self, wheel: Distribution, options: RepairOptions) -> None:
        self._options = options
        self._files = {file.relative: file for file in wheel.python_files if file.size <= MAX_SOURCE_SIZE}
        self._usable: dict[str, bool] = {}

    def _is_regular(self, folder: str) -> bool:
        """A namespace package's __init__.py, where it has one, may be overwritten by another distribution's."""
        if folder not in self._usable:
            file, name = self._files.get(f"{folder}/__init__.py"), folder.replace("/", ".")
            declared = any(f"{namespace}.".startswith(f"{name}.") for namespace in self._options.namespace_pkg)
            code = _NOT_CODE.sub(b"", file.read()) if file and file.size < 4096 else b""
            only_declares = _NAMESPACE_DECLARATION.search(code) and not _NAMESPACE_DECLARATION.sub(b"", code).strip()
            self._usable[folder] = bool(file and not declared and not only_declares)
        return self._usable[folder]

    def _first_to_run(self, file: File) -> File | None:
        """The outermost package around a file, or else the file itself if it is Python."""
        parts = file.relative.split("/")[:-1] if file.scheme == "site" else []
        folders = ("/".join(parts[: depth + 1]) for depth in range(len(parts)))
        if package := next(filter(self._is_regular, folders), None):
            return self._files[f"{package}/__init__.py"]
        return None if file.basename == "__init__.py" else self._files.get(file.relative)

    @cached_property
    def _marked(self) -> list[File]:
        marked = [file for file in self._files.values() if CUSTOM_MARKER.search(file.read())]
        if not marked:
            raise RefusalError("--custom-patch was given, and no .py file has the line `# delvewheel: patch`")
        return marked

    def everywhere(self) -> list[File]:
        """Every outermost package."""
        if self._options.custom_patch:
            return self._marked
        packages = (file for file in self._files.values() if file.basename == "__init__.py")
        return list(dict.fromkeys(filter(None, map(self._first_to_run, packages))))

    def is_in_package(self, file: File) -> bool:
        """Whether importing it runs some Python file first."""
        return self._first_to_run(file) is not None

    def before(self, trigger: File | None, library: File | None) -> list[File]:
        """The files that run before `trigger` does; without one, before `library` can be used."""
        if self._options.custom_patch:
            return self._marked
        anchor = (start := trigger or library) and self._first_to_run(start)
        return [anchor] if anchor else [] if trigger else self.everywhere()
