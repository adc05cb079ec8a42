"""Whether a module that is not parsed may give a name a value. It may say so too often, and never too rarely."""

from __future__ import annotations

import re

from wheelcheck.pysource.mentions import whole_words
from wheelcheck.pysource.outline import Outline

_REGISTERS_ANY = (b"sys.modules", b"meta_path", b"__path__")
_REGISTERS_NAMED = (b"setattr", b"globals()")
_AFTER_KEYWORD = re.compile(rb"\b(?:def|class|as|for|global) +\Z")
_BEFORE_EQUALS = re.compile(rb" *(?:,[\w, ]*)?(?::[^\n=]*)?=[^=]")
_LONGEST_KEYWORD = 32


def looks_bound(text: bytes, name: str) -> bool:
    word = name.encode()
    return b"def __getattr__" in text or any(
        _AFTER_KEYWORD.search(text, max(0, at - _LONGEST_KEYWORD), at) or _BEFORE_EQUALS.match(text, at + len(word))
        for at in whole_words(text, word)
    )


def is_imported(outline: Outline, package: str, name: str) -> bool:
    """Other than from the module's own package."""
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
    """A submodule of this name, for which there is no file."""
    words = (*_REGISTERS_ANY, *(_REGISTERS_NAMED if name.encode() in text else ()))
    return any(word in text for word in words)
