"""The data files and patterns that start-up code reads: JSON, TOML, INI, regular expressions and globs."""

from __future__ import annotations

import re
import warnings
from typing import TYPE_CHECKING, Any

from wheelcheck.startup import plain
from wheelcheck.startup.models import filesystem
from wheelcheck.startup.values import Model, Unknown

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter

_PATTERN_METHODS = frozenset({"match", "search", "fullmatch", "findall", "split", "sub"})
_REPEATED_GROUP = re.compile(r"\)[*+{]|\\[1-9]|\(\?[=!<]")
_MAX_PATTERN = 200


class Json(Model):
    def loads(self, text: str | bytes) -> Any:
        import json

        return json.loads(text)

    def load(self, file: filesystem.OpenFile) -> Any:
        return self.loads(file.read())


class Toml(Json):
    def loads(self, text: str | bytes) -> Any:
        import tomllib

        return tomllib.loads(text if isinstance(text, str) else text.decode())


class Ini(Model):
    """Stands for the module and for its parsers."""

    def __init__(self, rt: Interpreter) -> None:
        super().__init__(rt)
        self._sections: dict[str, dict[str, str]] | Unknown = {}

    def ConfigParser(self, **options: Any) -> Ini:
        return Ini(self._rt)

    def read(self, path: Any, **options: Any) -> None:
        if filesystem.exists(self._rt, path) is not False:
            self.read_string(filesystem.read(self._rt, path, binary=False))

    def read_string(self, text: Any) -> None:
        import configparser

        parser = configparser.ConfigParser(interpolation=None)
        try:
            parser.read_string(text)
            self._sections = {name: dict(section) for name, section in parser.items()}
        except (configparser.Error, TypeError):
            self._sections = Unknown("a configuration file")

    def _getitem_(self, section: str) -> Any:
        return self._sections if isinstance(self._sections, Unknown) else self._sections[section]

    def get(self, section: str, option: str, **options: Any) -> Any:
        if isinstance(self._sections, Unknown):
            return self._sections
        return self._sections.get(section, {}).get(option.lower(), options.get("fallback", Unknown("a setting")))


class Match(Model):
    def __init__(self, rt: Interpreter, match: re.Match[Any]) -> None:
        super().__init__(rt)
        self.group = self._getitem_ = lambda *keys: match.group(*keys)
        self.groups = lambda: match.groups()
        self.groupdict = lambda: match.groupdict()


class Pattern(Model):
    """Compiled on first use: most patterns at the top of a module are never used at start-up."""

    def __init__(self, rt: Interpreter, pattern: Any, flags: int) -> None:
        super().__init__(rt)
        self.pattern, self._flags = pattern, flags

    def _unmodelled(self, name: str) -> Any:
        return (lambda *args: self._apply(name, *args)) if name in _PATTERN_METHODS else super()._unmodelled(name)

    def _apply(self, method: str, *args: Any) -> Any:
        pattern = self.pattern
        if not all(isinstance(value, str) for value in (pattern, *args)) or _REPEATED_GROUP.search(pattern):
            return Unknown("a regular expression")
        # Backtracking is at worst the text's length to the power of the repeats, doubled by each choice.
        repeats, choices = len(re.findall(r"(?<!\\)[*+{]", pattern)), pattern.count("?") + pattern.count("|")
        if len(pattern) > _MAX_PATTERN or (len(args[-1]) + 1) ** (repeats + 1) * 2**choices > 10**8:
            return Unknown("a regular expression")
        plain.check_size(len(args[0]) * len(args[-1]) * 16)
        self._rt.spend(20 + (len(args[-1]) + 1) ** (repeats + 1) * 2**choices // 100_000)
        with warnings.catch_warnings(action="ignore"):
            result = getattr(re.compile(pattern, self._flags & (re.I | re.M | re.S | re.X)), method)(*args)
        return Match(self._rt, result) if isinstance(result, re.Match) else result


class Re(Model):
    IGNORECASE, MULTILINE, DOTALL, VERBOSE = map(int, (re.I, re.M, re.S, re.X))

    def compile(self, pattern: Any, flags: int = 0) -> Pattern:
        return pattern if isinstance(pattern, Pattern) else Pattern(self._rt, pattern, flags)

    def escape(self, text: str) -> str:
        return re.escape(text)

    def _unmodelled(self, name: str) -> Any:
        if name in ("I", "M", "S", "X"):
            return int(getattr(re, name))

        def apply(pattern: Any, *args: Any, flags: int = 0) -> Any:
            if len(args) == 2 and name.endswith(("match", "search", "findall")):
                flags, args = args[-1], args[:1]
            return self.compile(pattern, flags)._apply(name, *args)

        return apply if name in _PATTERN_METHODS else super()._unmodelled(name)


class Fnmatch(Model):
    def fnmatch(self, name: Any, pattern: str) -> Any:
        path = self._rt.path(name)
        return path if isinstance(path, Unknown) else filesystem.matches(self._rt, path, pattern)

    def filter(self, names: Any, pattern: str) -> list[Any]:
        return [name for name in self._rt.items(names) if self.fnmatch(name, pattern)]
