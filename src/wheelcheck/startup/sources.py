"""A quick look at each Python file, without parsing it: what it imports, and whether it can touch the loader.

Parsing all that `import torch` runs takes many seconds, and only a few of those files matter.
"""

from __future__ import annotations

import hashlib
import re
import sys
from typing import NamedTuple

from wheelcheck.cache import Cache
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.wheelfile.archive import Member

MAX_SOURCE_SIZE = 16 << 20
_SUMMARY_VERSION = 5
_CACHED_FROM = 40
_MAX_HELD = 48 << 20
_NEEDLES = (b"DLL", b"dll", b"PATH", b"dlopen", b"ibrary", b"sys.path", b"ExtensionFileLoader")
"""Each marker holds one of these."""
_AROUND_NEEDLE = 40
_MARKER = re.compile(
    rb"add_dll_directory|\b(?:C|Win|Py|Ole)DLL\b|\b(?:c|win|py|ole)dll\b|LoadLibrary|dlopen|load_library\b"
    rb"""|ExtensionFileLoader|sys\.path(?:\.(?:insert|append|extend)| *\+?= |\[)|['"]PATH['"](?:\] *\+?=[^=]|, )"""
)
_IMPORT = rb"(?:from +(\.*) *([\w.]*) +import *(\([^)]*\)|(?:[^\n\\#;]|\\\r?\n)*)|import +([^\n#;]*))"
_STATEMENT = re.compile(rb"\n(?=\w)(?:%b|(?!def |class |async )(.*(?:\n(?:[ \t)#\r].*)?(?=\n))*))" % _IMPORT)
_TRIPLE_QUOTE = re.compile(b"\"\"\"|'''")
_CALL = re.compile(rb"\b(\w+)\(")
_CALLS_READ = 4096
_NESTED_IMPORT = re.compile(rb"\n[ \t]+" + _IMPORT)
_NEVER_TRUE = re.compile(rb"if +(?:\w+\.)?(?:TYPE_CHECKING|False|__name__ *==)")
_CHUNK_START = re.compile(rb"\n(?=[^\s)\]#])")
_DEFINITION = re.compile(rb"(?:async +)?(def|class) +(\w+)")
_METHOD = re.compile(rb"\n[ \t]+def +(\w+)")
_ALIAS_OR_COMMENT = re.compile(rb"#.*|\bas +\w+")
_PUNCTUATION_TO_SPACE = bytes.maketrans(b"(),*\\", b"     ")
_LOADS_LIBRARIES = frozenset({"sqlite3", "ssl", "hashlib"})


class Outline(NamedTuple):
    """What a module does at its top level, as far as other modules are concerned."""

    imports: tuple[tuple[int, str, tuple[str, ...], bool], ...] = ()
    """At module level, in order: the dots, the module, the names taken from it, and whether it is conditional."""
    calls: tuple[str, ...] = ()
    """The names that are called at module level."""


class Summary(NamedTuple):
    """What a module may do to the loader."""

    hot: bool = False
    """Whether it names anything that loads a library or changes a search path."""
    acts: bool = False
    """Whether it may do so when it is imported."""
    loaders: tuple[str, ...] = ()
    """The functions, classes and methods that may do so when they are called."""
    entries: tuple[str, ...] = ()
    """Those of the functions that nothing else in the file calls."""


def is_hot(source: bytes) -> bool:
    """The pattern is tried only around what a plain search finds, which is far quicker."""
    for needle in _NEEDLES:
        at = -1
        while (at := source.find(needle, at + 1)) >= 0:
            match = _MARKER.search(source, max(0, at - _AROUND_NEEDLE), at + _AROUND_NEEDLE)
            # The end of the span may have cut a longer word short.
            if match and _MARKER.match(source, match.start()):
                return True
    return False


def _framed(source: bytes) -> bytes:
    return b"\n%b\n" % source.removeprefix(b"\xef\xbb\xbf")


def summarise(source: bytes) -> Summary:
    return Summary(True, *_reach(_framed(source))) if is_hot(source) else Summary()


def outline(source: bytes) -> Outline:
    text = _framed(source)
    imports = []
    calls: set[bytes] = set()
    position, inside, mixed = 0, None, b"'''" in text
    for match in _STATEMENT.finditer(text) if b"import" in text else ():
        for quote in _TRIPLE_QUOTE.findall(text, position, match.start()) if mixed else ():
            inside = None if quote == inside else inside or quote
        if not mixed and text.count(b'"""', position, match.start()) % 2:
            inside = None if inside else b'"""'
        position = match.start()
        if inside:
            continue
        if match[5] is None:
            imports += _imports(match, conditional=False)
        elif not _NEVER_TRUE.match(block := match[5]):
            calls.update(_CALL.findall(block, 0, _CALLS_READ) if b"(" in block else ())
            for nested in _NESTED_IMPORT.finditer(block) if b"import" in block else ():
                imports += _imports(nested, conditional=True)
    return Outline(tuple(imports), tuple(sorted(map(bytes.decode, calls))))


def _imports(match: re.Match[bytes], *, conditional: bool) -> list[tuple[int, str, tuple[str, ...], bool]]:
    dots, module, names, plain = match.group(1, 2, 3, 4)
    if module and not dots and not _matters(module.decode()):
        return []
    words = names or plain or b""
    words = _ALIAS_OR_COMMENT.sub(b"", words) if b"#" in words or b" as " in words else words
    listed = words.translate(_PUNCTUATION_TO_SPACE).decode("utf-8", "replace").split()
    if plain is None:
        return [(len(dots), module.decode(), tuple(listed), conditional)]
    return [(0, name, (), conditional) for name in listed if _matters(name)]


def _matters(module: str) -> bool:
    top = module.partition(".")[0]
    return top not in sys.stdlib_module_names or top in _LOADS_LIBRARIES


def _mentions(source: bytes, names: tuple[str, ...]) -> bool:
    """Whether any of these is called. The plain search comes first, since it is far quicker."""
    return any(re.search(rb"\b%b\(" % word, source) for word in map(str.encode, names) if word + b"(" in source)


def _reach(text: bytes) -> tuple[bool, tuple[str, ...], tuple[str, ...]]:
    chunks = [(_DEFINITION.match(chunk), chunk) for chunk in _CHUNK_START.split(text)]
    pieces: list[tuple[str, bytes]] = []
    for definition, chunk in chunks:
        if definition and definition[1] == b"class":
            body, *methods = _METHOD.split(chunk)
            pieces.append(("", body.partition(b"\n")[2]))
            for name, code in zip(methods[::2], methods[1::2], strict=True):
                pieces.append(((definition[2] if name.startswith(b"__") else name).decode(), code))
        elif not chunk.startswith((b"import ", b"from ", b'"""')) or b" as " in chunk:
            pieces.append((definition[2].decode(), chunk[definition.end() :]) if definition else ("", chunk))
    loaders: dict[str, None] = {}
    fresh = {name for name, code in pieces if is_hot(code)}
    for _ in range(8):
        loaders |= dict.fromkeys(sorted(fresh))
        wanted = tuple(fresh - {""})
        fresh = {name for name, code in pieces if name not in loaders and _mentions(code, wanted)} if wanted else set()
    functions = (d[2].decode() for d, _ in chunks if d and d[1] == b"def" and d[2].decode() in loaders)
    entries = tuple(name for name in functions if text.count(b"%b(" % name.encode()) == 1)
    return "" in loaders, tuple(name for name in loaders if name), entries


class Sources:
    """The summaries and outlines of all Python files, made a distribution at a time."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._summaries: dict[File, Summary] = {}
        self._outlines: dict[File, Outline] = {}
        self._held: dict[File, bytes] = {}
        """Sources that have been read, and may yet need an outline."""
        self._surveyed: set[File] = set()
        self._sizes: dict[Distribution, int] = {}

    def size_of(self, distribution: Distribution) -> int:
        if distribution not in self._sizes:
            self._sizes[distribution] = sum(file.size for file in python_files(distribution))
        return self._sizes[distribution]

    def summary(self, file: File) -> Summary:
        if file not in self._summaries:
            if isinstance(file.content, Member):
                self._index(file.owner)
            if file not in self._summaries:
                self._read(file)
        return self._summaries[file]

    def outline(self, file: File) -> Outline:
        if file not in self._outlines:
            self.summary(file)
        if file not in self._outlines:
            self._outlines[file] = outline(self._held.pop(file, b"") or _source_of(file))
        return self._outlines[file]

    def survey(self, subject: Distribution) -> None:
        """Read past the disk cache, since the bytes at hand are in question. Outlines wait: half are never needed."""
        files, room = [file for file in python_files(subject) if file not in self._surveyed], _MAX_HELD
        self._surveyed.update(files)
        if sum(file.size for file in (*files, *self._held)) > room:
            self._held.clear()
        subject.prefetch(files)
        for file in files:
            source = self._read(file)
            if (room := room - len(source)) > 0:
                self._held[file] = source

    def _read(self, file: File) -> bytes:
        source = _source_of(file)
        self._summaries[file] = summarise(source) if file.size <= MAX_SOURCE_SIZE else Summary(hot=True, acts=True)
        return source

    def _index(self, dependency: Distribution) -> None:
        files = [file for file in python_files(dependency) if file not in self._summaries]
        listing = [(f.name, f.content.crc, f.content.size) for f in files if isinstance(f.content, Member)]
        cacheable = len(listing) == len(files) >= _CACHED_FROM
        key = f"{_SUMMARY_VERSION} {hashlib.sha256(repr(listing).encode()).hexdigest()}" if cacheable else ""
        if stored := cacheable and self._cache.get("sources", key):
            self._summaries.update(zip(files, map(Summary._make, stored[0]), strict=True))
            self._outlines.update(zip(files, map(Outline._make, stored[1]), strict=True))
            return
        dependency.prefetch(files)
        self._outlines.update((file, outline(self._read(file))) for file in files)
        if cacheable:
            tables = [[tuple(table[file]) for file in files] for table in (self._summaries, self._outlines)]
            self._cache.put("sources", key, tables)


def python_files(distribution: Distribution) -> list[File]:
    return [file for file in distribution.files if file.name.endswith(".py") and file.scheme == "site"]


def _source_of(file: File) -> bytes:
    return file.read() if file.size <= MAX_SOURCE_SIZE else b""
