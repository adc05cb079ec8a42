"""Rewrites the syntax of Python 3.12 to 3.15 as that of 3.11, so that every host builds the same tree.

    def first[T](rows): ...      def first(rows): ...                                    PEP 695, 696
    type Row[T] = list[T]        Row = lambda: list[T]                                   PEP 695
    f"{row["name"]}.so"          ((lambda _0: f"{_0}.so")((row["name"])))                PEP 701
    t"{name}.so"                 (__template__((name)))                                  PEP 750
    except OSError, KeyError:    except (OSError, KeyError):                             PEP 758
    [*row for row in rows]       [_0 for _1 in (row for row in rows) for _0 in _1]       PEP 798
    lazy import json             import json                                             PEP 810

Every statement stays on its line. The names of type parameters, and which imports are lazy, have no place in the
older grammar, and are noted on the tree.
"""

from __future__ import annotations

import ast
import keyword
from typing import NamedTuple

from wheelcheck.pysource.lexing import Field, Kind, Token, tokens

TEMPLATE = "__template__"
"""The built-in function that stands for a t-string. It is given the values of the fields."""


class Rewritten(NamedTuple):
    text: str
    type_parameters: dict[int, list[str]]
    """Their names, by the line of the function or class."""
    lazy_imports: set[int]
    """Counted from 0 among all import statements, in the order of the text."""

    def annotate(self, tree: ast.AST) -> None:
        """Notes on the tree of the rewritten text what that text could not say."""
        if not (self.type_parameters or self.lazy_imports):
            return
        imports = []
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                vars(node)["type_parameters"] = self.type_parameters.get(node.lineno, [])
            elif isinstance(node, ast.Import | ast.ImportFrom):
                imports.append(node)
        imports.sort(key=lambda node: (node.lineno, node.col_offset))
        for number, node in enumerate(imports):
            vars(node)["is_lazy"] = number in self.lazy_imports


def type_parameters(node: ast.stmt) -> list[str]:
    names: list[str] = vars(node).get("type_parameters", [])
    return names


def is_lazy(node: ast.Import | ast.ImportFrom) -> bool:
    return bool(vars(node).get("is_lazy"))


def rewrite(text: str) -> Rewritten:
    return _Rewriter(text).run()


class _Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class _Rewriter:
    """Walks the tokens once. Each rule gets a token's index, and returns the index at which the walk goes on."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens: list[Token] = []
        self._lines: list[int] = []
        self._closing: dict[int, int] = {}
        """The index of each closing bracket, by that of the opening one."""
        self._edits: list[_Edit] = []
        self._type_parameters: dict[int, list[str]] = {}
        self._lazy_imports: set[int] = set()
        self._imports = 0
        self._read_tokens()

    def _read_tokens(self) -> None:
        open_brackets: list[int] = []
        line, position = 1, 0
        for token in tokens(self._text):
            if token.kind is Kind.NEWLINE and open_brackets:
                continue
            if token.kind is Kind.OPENING:
                open_brackets.append(len(self._tokens))
            elif token.kind is Kind.CLOSING and open_brackets:
                self._closing[open_brackets.pop()] = len(self._tokens)
            line += self._text.count("\n", position, token.start)
            position = token.start
            self._tokens.append(token)
            self._lines.append(line)
        if open_brackets:
            # Such a text is not Python, and the rules count on brackets that match.
            self._tokens.clear()

    def run(self) -> Rewritten:
        rules = {
            "def": self._definition,
            "class": self._definition,
            "type": self._alias,
            "except": self._handler,
            "lazy": self._lazy_import,
            "import": self._count_import,
            "*": self._unpacking,
            "**": self._unpacking,
        }
        index = 0
        while index < len(self._tokens):
            token = self._tokens[index]
            if token.kind is Kind.STRING:
                index = self._strings(index)
            elif token.text in rules:
                index = rules[token.text](index)
            else:
                index += 1
        return Rewritten(self._edited(), self._type_parameters, self._lazy_imports)

    def _edited(self) -> str:
        parts, position = [], 0
        for edit in sorted(self._edits):
            parts += [self._text[position : edit.start], edit.replacement]
            position = edit.end
        return "".join([*parts, self._text[position:]])

    # Reading and editing.

    def _at(self, index: int) -> str:
        """Returns a token's text. Before the first token and after the last, there is a line end."""
        if 0 <= index < len(self._tokens):
            return self._tokens[index].text
        return "\n"

    def _begins_statement(self, index: int) -> bool:
        return self._at(index - 1) in ("\n", ";", ":")

    def _find(self, index: int, *wanted: str) -> int:
        """Returns the first of these tokens outside any inner brackets, or else the end of the line or bracket."""
        while self._at(index) not in (*wanted, "\n", ")", "]", "}"):
            index = self._closing.get(index, index) + 1
        return index

    def _replace(self, start: int, end: int, replacement: str) -> None:
        """Replaces a part of a statement, and keeps its line ends."""
        continuations = " \\\n" * self._text.count("\n", start, end)
        self._edits.append(_Edit(start, end, replacement + continuations))

    def _insert_before(self, index: int, text: str) -> None:
        start = self._tokens[index].start
        self._edits.append(_Edit(start, start, text))

    # The rules.

    def _definition(self, index: int) -> int:
        opening = index + 2
        if self._at(opening) != "[":
            return index + 1
        closing = self._closing[opening]
        names, position = [], opening + 1
        while position < closing:
            if self._at(position) in ("*", "**"):
                position += 1
            names.append(self._at(position))
            position = self._find(position, ",") + 1
        first = index - 1 if self._at(index - 1) == "async" else index
        self._type_parameters[self._lines[first]] = names
        self._replace(self._tokens[opening].start, self._tokens[closing].end, "")
        return closing + 1

    def _alias(self, index: int) -> int:
        name, equals = self._at(index + 1), index + 2
        if not self._begins_statement(index) or not name.isidentifier() or keyword.iskeyword(name):
            return index + 1
        if self._at(equals) == "[":
            equals = self._closing[equals] + 1
        if self._at(equals) != "=":
            return index + 1
        # Python computes the value only when it is asked for.
        self._replace(self._tokens[index].start, self._tokens[equals].end, f"{name} = lambda:")
        return equals + 1

    def _handler(self, index: int) -> int:
        if not self._begins_line(index):
            return index + 1
        first = index + 2 if self._at(index + 1) == "*" else index + 1
        colon = self._find(first, ":")
        if self._at(colon) == ":" and self._find(first, ",", ":") < colon:
            self._insert_before(first, "(")
            self._insert_before(colon, ")")
        return first

    def _begins_line(self, index: int) -> bool:
        return self._at(index - 1) == "\n"

    def _lazy_import(self, index: int) -> int:
        if self._begins_statement(index) and self._at(index + 1) in ("import", "from"):
            self._lazy_imports.add(self._imports)
            statement = self._tokens[index + 1]
            self._replace(self._tokens[index].start, statement.end, statement.text)
        return index + 1

    def _count_import(self, index: int) -> int:
        self._imports += 1
        return index + 1

    def _unpacking(self, index: int) -> int:
        closing = self._closing.get(index - 1)
        if closing is None or self._at(self._find(index, "for", ",")) != "for":
            return index + 1
        star = self._tokens[index]
        if star.text == "*":
            before, after = "_0 for _1 in (", ") for _0 in _1"
        else:
            before, after = "_0: _1[_0] for _1 in (", ") for _0 in _1.keys()"
        self._replace(star.start, star.end, before)
        self._insert_before(closing, after)
        return index + 1

    def _strings(self, index: int) -> int:
        """Strings that stand side by side are one literal, and are rewritten together."""
        after = index
        while after < len(self._tokens) and self._tokens[after].kind is Kind.STRING:
            after += 1
        strings = self._tokens[index:after]
        start, end = strings[0].start, strings[-1].end
        fields = [field for string in strings for field in string.fields]
        if "t" in strings[0].prefix.lower():
            values = [_value(field) for field in fields]
            self._replace_literal(start, end, f"{TEMPLATE}({', '.join(values)})")
        elif any(map(self._is_newer, fields)):
            self._replace_literal(start, end, self._with_fields_as_arguments(start, end, fields))
        return after

    def _is_newer(self, field: Field) -> bool:
        """Tells whether Python 3.11 might refuse the field. Rewriting one that it accepts does no harm."""
        written = self._text[field.start : field.end]
        return written[-1:].isspace() or not set(written).isdisjoint("\"'\\#\n")

    def _with_fields_as_arguments(self, start: int, end: int, fields: list[Field]) -> str:
        parts, values, position = [], list[str](), start
        for field in fields:
            parts.append(self._text[position : field.start])
            conversion = field.conversion
            if field.label:
                parts.append(f"_{len(values)}}}{{")
                values.append(repr(field.label))
                if not conversion and self._text.startswith("}", field.end):
                    conversion = "r"
            parts.append(f"_{len(values)}")
            if conversion:
                parts.append(f"!{conversion}")
            values.append(_value(field))
            position = field.end
        parts.append(self._text[position:end])
        parameters = [f"_{number}" for number in range(len(values))]
        return f"(lambda {', '.join(parameters)}: {''.join(parts)})({', '.join(values)})"

    def _replace_literal(self, start: int, end: int, expression: str) -> None:
        lost_lines = self._text.count("\n", start, end) - expression.count("\n")
        self._edits.append(_Edit(start, end, "(" + expression + "\n" * lost_lines + ")"))


def _value(field: Field) -> str:
    return rewrite(f"({field.expression})").text
