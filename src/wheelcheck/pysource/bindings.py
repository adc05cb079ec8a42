"""This module tells whether a file that is not parsed may bind a name. It errs on the side of yes."""

from __future__ import annotations

import re

from wheelcheck.pysource.mentions import whole_words
from wheelcheck.pysource.outline import Outline

_REGISTERS_ANY = (b"sys.modules", b"meta_path", b"__path__", b"sys.path", b"addsitedir")
_REGISTERS_NAMED = (b"setattr", b"globals()")
_AFTER_KEYWORD = re.compile(rb"\b(?:def|class|as|for|global) +\Z")
_BEFORE_EQUALS = re.compile(rb" *(?:,[\w, ]*)?(?::[^\n=]*)?=[^=]")
_LONGEST_KEYWORD = 32


def looks_bound(text: bytes, name: str) -> bool:
    """Tell whether the text defines or assigns the name anywhere, or could supply any name through `__getattr__`."""
    if b"def __getattr__" in text:
        return True
    word = name.encode()
    for at in whole_words(text, word):
        follows_keyword = _AFTER_KEYWORD.search(text, max(0, at - _LONGEST_KEYWORD), at)
        if follows_keyword or _BEFORE_EQUALS.match(text, at + len(word)):
            return True
    return False


def is_assigned(text: bytes, name: str) -> bool:
    """Tell whether the name is a variable that is set at the top level, and not a function or a class."""
    word = name.encode()
    places = [at for at in whole_words(text, word) if text[at - 1] == ord("\n")]
    return any(_BEFORE_EQUALS.match(text, at + len(word)) for at in places)


def is_imported(outline: Outline, package: str, name: str) -> bool:
    """Tell whether the name is imported from anywhere but the module's own package."""
    for level, module, members, conditional in outline.imports:
        top = module.partition(".")[0]
        # Nothing is known of what another project's star import brings.
        if "*" in members and not level and top != package.partition(".")[0]:
            return True
        named = name in members or (top == name and not (level or conditional))
        if named and (level, module) not in ((1, ""), (0, package)):
            return True
    return False


def may_register(text: bytes, name: str) -> bool:
    """Tell whether the code may make a module of this name importable."""
    word = name.encode()
    if any(sign in text for sign in _REGISTERS_ANY) or b".%b =" % word in text:
        return True
    return word in text and any(sign in text for sign in _REGISTERS_NAMED)
