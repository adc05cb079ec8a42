"""This module writes the patch that prepares the library search, and inserts it into a Python file.

The patch goes as early as Python allows, which is after the docstring and the `__future__` imports.
"""

from __future__ import annotations

import codecs
import io
import posixpath
import re
import tokenize
from collections.abc import Iterator
from typing import NamedTuple

from wheelcheck.machine.files import Files
from wheelcheck.repairs.plan import Hook, RefusalError, location_of
from wheelcheck.target.platforms import LAYOUTS
from wheelcheck.target.target import Target

CUSTOM_MARKER = re.compile(
    rb"(?m)(?:^|(?<=\A\xef\xbb\xbf))#[ \t]*(?:delvewheel|wheelcheck)[ \t]*:[ \t]*patch[ \t]*(?:\r\n|\n|\Z)"
)


class _Position(NamedTuple):
    """The patch goes before the line of this index, or with a column into the middle of that line."""

    line: int
    column: int | None = None


def insert(source: bytes, patch: str, *, at_markers: bool) -> bytes:
    """Put the patch into a source file, and keep every other byte. Raises `RefusalError`."""
    first_line_end = re.search(rb"\r\n|\n|\r", source)
    newline = first_line_end[0] if first_line_end else b"\n"
    block = patch.encode().replace(b"\n", newline)
    if at_markers:
        # A function keeps `sub` from reading the block's backslashes as escapes.
        return CUSTOM_MARKER.sub(lambda _: block, source)

    byte_order_mark = codecs.BOM_UTF8 if source.startswith(codecs.BOM_UTF8) else b""
    before, after = _split_for_patch(source.removeprefix(byte_order_mark))
    if before and not before.endswith((b"\n", b"\r")):
        before += newline
    return byte_order_mark + before + block + after


def _split_for_patch(source: bytes) -> tuple[bytes, bytes]:
    """Return what goes before the patch, and what goes after it."""
    lines = source.splitlines(keepends=True)
    try:
        encoding, _ = tokenize.detect_encoding(iter(lines).__next__)
        text = "".join(line.rstrip(b"\r\n").decode(encoding) + "\n" for line in lines)
        position = _patch_position(text)
    except (SyntaxError, ValueError, LookupError, tokenize.TokenError) as error:
        raise RefusalError(f"it is not valid Python: {error}") from None

    before = b"".join(lines[: position.line])
    after = b"".join(lines[position.line :])
    if position.column is None:
        return before, after
    # A column counts characters. The rest of the line becomes a line of its own, so it must not be indented.
    start_of_line = lines[position.line].decode(encoding)[: position.column]
    cut = len(start_of_line.encode(encoding))
    return before + after[:cut], re.sub(rb"\A([ \t]|\\\r?\n)*", b"", after[cut:])


def _patch_position(text: str) -> _Position:
    """Return the position after the statements that must stay first, or else that of the first statement."""
    position = None
    for tokens in _statements(text):
        *body, last = tokens
        last_line, last_column = last.end
        stays_first = bool(body) and _may_stay_first(body)
        if stays_first and last.type == tokenize.NEWLINE:
            position = _Position(last_line)
        elif stays_first and last.string == ";":
            position = _Position(last_line - 1, last_column)
        elif position is None:
            first_line, _ = tokens[0].start
            return _Position(first_line - 1)
        elif position.column is not None and not body and last.type == tokenize.NEWLINE:
            # Nothing follows the semicolon, so the line need not be split.
            return _Position(last_line)
        else:
            return position
    return position or _Position(0)


def _statements(text: str) -> Iterator[list[tokenize.TokenInfo]]:
    """Yield the tokens of each simple statement, with the `;` or line end after it.

    The text is read only as far as the caller goes, so newer syntax further on does no harm.
    """
    tokens: list[tokenize.TokenInfo] = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type in (tokenize.COMMENT, tokenize.NL):
            continue
        tokens.append(token)
        is_complete = token.type in (tokenize.NEWLINE, tokenize.ENDMARKER) or token.string == ";"
        # Only a docstring or an import can have to stay first, so other statements are not read to their end.
        if is_complete or not _may_stay_first(tokens):
            yield tokens
            tokens = []


def _may_stay_first(tokens: list[tokenize.TokenInfo]) -> bool:
    """Return whether these tokens can be the start of a docstring or of a `__future__` import."""
    if all(token.type == tokenize.STRING or token.string in "()" for token in tokens):
        return True
    first_words = [token.string for token in tokens[:2]]
    return first_words in (["from"], ["from", "__future__"])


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


def _find_call(target: Target, scheme: str, relative: str) -> str:
    """Return the code that tries a file's path in each layout. Names are only ever written as escaped literals."""
    paths = []
    for layout in LAYOUTS:
        folders = Files(target._replace(layout=layout), ()).folders
        site = "/" + folders["site"].replace("\\", "/")
        folder = "/" + folders[scheme].replace("\\", "/")
        path = posixpath.join(posixpath.relpath(folder, site), relative)
        paths.append(ascii(posixpath.normpath(path)))
    return f"find({', '.join(dict.fromkeys(paths))})"


def patch_text(target: Target, relative: str, hook: Hook) -> str:
    """Return the code that carries out a hook, for the file at this path below site-packages."""
    depth = len(relative.split("/"))
    text = _START.format(up=ascii("/".join([".."] * depth)))
    # A library may read its variables as soon as it is loaded, so they come first.
    for name, destination in hook.variables.items():
        text += _VARIABLE.format(name=ascii(name), find=_find_call(target, "site", destination))
    if target.portable:
        text += _ONLY_ON.format(platform=target.platform.sys_platform)
    for template, libraries in ((_FOLDERS, hook.folders), (_ON_PATH, hook.on_path), (_PRELOADS, hook.preloads)):
        if libraries:
            finds = [_find_call(target, *location_of(library)) for library in libraries]
            text += template.format(finds=",\n                 ".join(finds))
    return text + _END
