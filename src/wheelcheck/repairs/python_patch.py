"""The patch that prepares the library search: which Python files it goes into, where in them, and its text."""

from __future__ import annotations

import codecs
import io
import posixpath
import re
import tokenize
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.files import Files
from wheelcheck.options.repair import RepairOptions
from wheelcheck.pysource.parsing import MAX_SOURCE_SIZE
from wheelcheck.repairs.plan import RefusalError, Spot
from wheelcheck.target.platforms import LAYOUTS
from wheelcheck.target.target import Target

CUSTOM_MARKER = re.compile(
    rb"(?m)(?:^|(?<=\A\xef\xbb\xbf))#[ \t]*(?:delvewheel|wheelcheck)[ \t]*:[ \t]*patch[ \t]*(?:\r\n|\n|\Z)"
)
_NOT_CODE = re.compile(rb'#.*|(?s:""".*?""")|\b(try|except|ImportError|pass)\b|:|(import|from) pkg.*')
_NAMESPACE_DECLARATION = re.compile(rb".*(extend_path|declare_namespace)\(.*")


class Anchors:
    """Chooses the Python files to patch, which must run before a library is needed."""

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

    def of_every_import(self, extensions: Iterable[File]) -> list[File | None]:
        """Return the files of which one runs first, whatever users import. None stands for a new .pth file."""
        if self._options.custom_patch:
            return [*self._marked]
        anchors: list[File | None] = [*dict.fromkeys(filter(None, map(self._first_to_run, self._files.values())))]
        if not anchors or not all(map(self.is_in_package, extensions)):
            anchors.append(None)
        return anchors

    def is_in_package(self, file: File) -> bool:
        """Whether importing it runs some Python file first."""
        return self._first_to_run(file) is not None

    def before(self, trigger: File | None, library: File | None) -> list[File]:
        """The files that run before `trigger` does; without one, before `library` can be used."""
        if self._options.custom_patch:
            return self._marked
        anchor = (start := trigger or library) and self._first_to_run(start)
        return [anchor] if anchor else [] if trigger else self.everywhere()


_SKIPPED = (tokenize.COMMENT, tokenize.NL)


def _statements(text: str) -> Iterator[list[tokenize.TokenInfo]]:
    """The tokens of each simple statement, with the `;` or line end after it. Newer syntax further on is never read."""
    tokens: list[tokenize.TokenInfo] = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type not in _SKIPPED:
            tokens.append(token)
            # Only a docstring or an import can have to stay first, so other statements are not read to their end.
            ends = token.type in (tokenize.NEWLINE, tokenize.ENDMARKER) or token.string == ";"
            if ends or not _may_stay_first(tokens):
                yield tokens
                tokens = []


def _may_stay_first(tokens: list[tokenize.TokenInfo]) -> bool:
    words = [token.string for token in tokens[:2]]
    docstring = all(token.type == tokenize.STRING or token.string in "()" for token in tokens)
    return docstring or words == ["from", "__future__"][: len(words)]


def _insertion_point(text: str) -> tuple[int, int | None]:
    """The line before which the patch goes; with a column if it goes into the middle of that line."""
    point: tuple[int, int | None] | None = None
    for tokens in _statements(text):
        *body, end = tokens
        if not body or not _may_stay_first(body) or not (end.type == tokenize.NEWLINE or end.string == ";"):
            if point and point[1] is not None and end.type == tokenize.NEWLINE and not body:
                return end.end[0], None
            return point or (tokens[0].start[0] - 1, None)
        point = (end.end[0] - 1, end.end[1]) if end.string == ";" else (end.end[0], None)
    return point or (0, None)


def insert(source: bytes, patch: str, *, at_markers: bool) -> bytes:
    """Put the patch after the docstring and the `__future__` imports. Every other byte stays."""
    newline = ending[0] if (ending := re.search(rb"\r\n|\n|\r", source)) else b"\n"
    block = patch.encode().replace(b"\n", newline)
    if at_markers:
        return CUSTOM_MARKER.sub(lambda _: block, source)
    mark = codecs.BOM_UTF8 if source.startswith(codecs.BOM_UTF8) else b""
    lines = source[len(mark) :].splitlines(keepends=True)
    try:
        encoding = tokenize.detect_encoding(iter(lines).__next__)[0]
        line, column = _insertion_point("".join(raw.rstrip(b"\r\n").decode(encoding) + "\n" for raw in lines))
    except (SyntaxError, ValueError, LookupError, tokenize.TokenError) as error:
        raise RefusalError(f"it is not valid Python: {error}") from None
    before, after = b"".join(lines[:line]), b"".join(lines[line:])
    if column is not None:
        cut = len(lines[line].decode(encoding)[:column].encode(encoding))
        before, after = before + after[:cut], re.sub(rb"\A([ \t]|\\\r?\n)*", b"", after[cut:])
    return mark + before + (newline if before and not before.endswith((b"\n", b"\r")) else b"") + block + after


# The patch runs on every Python from 2.7, and does nothing where its files are absent, as in a frozen program.
# It climbs out only of a site-packages folder: above other entries of sys.path, anyone might have planted a library.
_START = """\
# wheelcheck: start of the library search patch
def _wheelcheck_patch():
    import os, sys
    sites = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    if globals().get('__file__'):
        sites.insert(0, os.path.abspath(os.path.join(__file__, {up})))
    def find(*places):
        for site in sites:
            for place in places:
                path = os.path.normpath(os.path.join(site, place))
                if (site.lower().endswith('-packages') or not place.startswith('../')) and os.path.exists(path):
                    return path
"""
_VARIABLE = """\
    path = {find}
    if path and {name} not in os.environ:
        os.environ[{name}] = path
"""
_FOLDERS = """\
    for path in [{finds}]:
        if path and hasattr(os, 'add_dll_directory'):
            os.add_dll_directory(os.path.dirname(path))
        elif path:
            os.environ['PATH'] = os.path.dirname(path) + os.pathsep + os.environ.get('PATH', '')
"""
_ON_PATH = """\
    for path in [{finds}]:
        if path:
            os.environ['PATH'] = os.path.dirname(path) + os.pathsep + os.environ.get('PATH', '')
"""
_PRELOADS = """\
    for path in [{finds}]:
        try:
            if path:
                import ctypes
                ctypes.CDLL(path)
        except (ImportError, OSError):
            pass
"""
_ONLY_ON = """\
    if sys.platform != {platform!r}:
        return
"""
_END = """\
_wheelcheck_patch()
del _wheelcheck_patch
# wheelcheck: end of the library search patch
"""


def _find(target: Target, scheme: str, relative: str) -> str:
    """A call that tries the library's place in each layout. Names are only ever written as escaped literals."""
    places = []
    for files in (Files(target._replace(layout=layout), ()) for layout in LAYOUTS):
        folder, site = ("/" + files.folders[name].replace("\\", "/") for name in (scheme, "site"))
        places.append(posixpath.normpath(posixpath.join(posixpath.relpath(folder, site), relative)))
    return f"find({', '.join(map(ascii, dict.fromkeys(places)))})"


def patch_text(
    target: Target,
    relative: str,
    folders: Sequence[Spot],
    preloads: Sequence[Spot],
    on_path: Sequence[Spot] = (),
    variables: Mapping[str, str] = {},
) -> str:
    """Return the patch for the file at this path below site-packages."""
    text = _START.format(up=ascii("/".join([".."] * (relative.count("/") + 1))))
    # A library may read its variables as soon as it is loaded, so they come first.
    for name, destination in variables.items():
        text += _VARIABLE.format(name=ascii(name), find=_find(target, "site", destination))
    if target.portable:
        text += _ONLY_ON.format(platform=target.platform.sys_platform)
    for template, spots in ((_FOLDERS, folders), (_ON_PATH, on_path), (_PRELOADS, preloads)):
        if spots:
            finds = [_find(target, *spot) for spot in spots]
            text += template.format(finds=",\n                 ".join(finds))
    return text + _END
