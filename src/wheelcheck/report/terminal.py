"""This module colours text for a terminal, and keeps a log line from being taken for a command."""

from __future__ import annotations

from wheelcheck.report.common import printable

_ANSI_CODES = {"error": "1;31", "warning": "1;33", "ok": "32", "strong": "1", "label": "36", "faint": "2"}


class Painter:
    """A function that makes text printable, and gives it a style if `colour` is on."""

    def __init__(self, colour: bool) -> None:
        self._colour = colour

    def __call__(self, style: str, text: str) -> str:
        text = printable(text)
        if not self._colour or style == "plain" or not text.strip():
            return text
        return f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m"


def line_start(text: str) -> str:
    """Escape two colons at the start of a line, which GitHub's runner would take for a command."""
    if text.lstrip().startswith("::"):
        return text.replace("::", ":\\x3a", 1)
    return text


def wrap(lines: list[str], width: int | None) -> list[str]:
    """Wrap the lines at `width`, if there is one, and indent the continuations."""
    if width is None:
        return lines
    import textwrap

    wrapped = []
    for line in lines:
        indent = " " * (len(line) - len(line.lstrip()) + 4)
        # A break inside a word could cut a colour's code in two.
        is_plain = "\x1b" not in line
        parts = textwrap.wrap(line, width, subsequent_indent=indent, break_long_words=is_plain, break_on_hyphens=False)
        wrapped += parts or [""]
    return wrapped
