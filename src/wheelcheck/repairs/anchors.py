"""This module chooses the anchors: the Python files that get the patch, and so must run before a library is needed.

The anchor for `app/sub/_ext.pyd` is `app/__init__.py`, since importing anything in `app` runs that first. If `app` is
a namespace package, the anchor is `app/sub/__init__.py`. A top-level `_ext.pyd` has none.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property

from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.options.repair import RepairOptions
from wheelcheck.pysource.parsing import MAX_SOURCE_SIZE
from wheelcheck.repairs.plan import RefusalError
from wheelcheck.repairs.python_patch import CUSTOM_MARKER

_NAMESPACE_DECLARATION = re.compile(rb".*(extend_path|declare_namespace)\(.*")
# These may surround a declaration: comments, docstrings, a `try` block, and imports of pkgutil or pkg_resources.
_BOILERPLATE = re.compile(rb'#.*|(?s:""".*?""")|\b(try|except|ImportError|pass)\b|:|(import|from) pkg.*')
_DECLARATION_SIZE_LIMIT = 4096


class Anchors:
    """This class finds the anchors of one wheel. With --custom-patch, they are the files that have the marker."""

    def __init__(self, wheel: Distribution, options: RepairOptions) -> None:
        self._options = options
        self._files = {file.relative: file for file in wheel.python_files if file.size <= MAX_SOURCE_SIZE}
        self._is_regular: dict[str, bool] = {}

    def run_before(self, file: File | None) -> list[File]:
        """Return the anchors that run before this module does. If it is unknown, they are those of every package."""
        if self._options.custom_patch or file is None:
            return self.everywhere()
        return self._anchors_of([file])

    def run_before_use_of(self, library: File | None) -> list[File]:
        """Return the anchor of the package that holds a library, or else those of every package."""
        return self.run_before(library) or self.everywhere()

    def everywhere(self) -> list[File]:
        """Return the `__init__.py` of every outermost package."""
        if self._options.custom_patch:
            return self._marked
        return self._anchors_of(file for file in self._files.values() if file.basename == "__init__.py")

    def of_every_import(self, extensions: Iterable[File]) -> list[File | None]:
        """Return the files of which one runs first, whatever users import. None stands for a new .pth file."""
        if self._options.custom_patch:
            return list(self._marked)
        anchors: list[File | None] = list(self._anchors_of(self._files.values()))
        if not anchors or not all(self.is_in_package(extension) for extension in extensions):
            anchors.append(None)
        return anchors

    def is_in_package(self, file: File) -> bool:
        """Return whether importing a module runs some Python file first."""
        return self._first_to_run(file) is not None

    @cached_property
    def _marked(self) -> list[File]:
        marked = [file for file in self._files.values() if CUSTOM_MARKER.search(file.read())]
        if not marked:
            raise RefusalError("--custom-patch was given, and no .py file has the line `# delvewheel: patch`")
        return marked

    def _anchors_of(self, files: Iterable[File]) -> list[File]:
        anchors: dict[File, None] = {}
        for file in files:
            anchor = self._first_to_run(file)
            if anchor:
                anchors[anchor] = None
        return list(anchors)

    def _first_to_run(self, file: File) -> File | None:
        """Return the `__init__.py` of the outermost package around a file, or else the file itself if it is Python."""
        if file.scheme == "site":
            parts = file.relative.split("/")
            for depth in range(1, len(parts)):
                folder = "/".join(parts[:depth])
                if self._is_regular_package(folder):
                    return self._files[f"{folder}/__init__.py"]
        if file.basename == "__init__.py":
            # Another distribution may overwrite the `__init__.py` of a namespace package.
            return None
        return self._files.get(file.relative)

    def _is_regular_package(self, folder: str) -> bool:
        if folder not in self._is_regular:
            init = self._files.get(f"{folder}/__init__.py")
            self._is_regular[folder] = init is not None and not self._is_namespace(folder, init)
        return self._is_regular[folder]

    def _is_namespace(self, folder: str, init: File) -> bool:
        """Return whether --namespace-pkg covers a package, or its `__init__.py` does nothing but declare one."""
        name = folder.replace("/", ".")
        for namespace in self._options.namespace_pkg:
            if namespace == name or namespace.startswith(f"{name}."):
                return True
        if init.size >= _DECLARATION_SIZE_LIMIT:
            return False
        code = _BOILERPLATE.sub(b"", init.read())
        rest, declarations = _NAMESPACE_DECLARATION.subn(b"", code)
        return declarations > 0 and not rest.strip()
