"""Breaks a long statement at its brackets, as the common formatters do."""

import ast
import re
import textwrap

WIDTH = 100
INDENT = "    "

_NUMBER = re.compile(r"-?\d[\d.e+-]*")
_BRACKETS = {ast.Tuple: "()", ast.List: "[]", ast.Set: "{}", ast.Dict: "{}"}


def wrapped(line: str) -> list[str]:
    """A line that is no whole statement, or that has no brackets, stays as it is."""
    if len(line) <= WIDTH:
        return [line]
    code = line.lstrip()
    margin = line.removesuffix(code)
    try:
        (statement,) = ast.parse(code).body
    except (SyntaxError, ValueError):
        return [line]
    if isinstance(statement, ast.ImportFrom):
        start, _, names = code.partition(" import ")
        members = [f"{margin}{INDENT}{name}," for name in names.split(", ")]
        return [f"{margin}{start} import (", *members, f"{margin})"]
    if not isinstance(statement, ast.Assign | ast.Expr | ast.Return) or statement.value is None:
        return [line]
    value = statement.value
    return _Wrapper(code).lines(margin, _before(code, value), value, "")


def _before(code: str, part: ast.expr) -> str:
    return code.encode()[: part.col_offset].decode()


class _Wrapper:
    def __init__(self, code: str) -> None:
        self._code = code

    def lines(self, margin: str, start: str, value: ast.expr, end: str) -> list[str]:
        whole = f"{margin}{start}{self._text(value)}{end}"
        items = self._items(value)
        if len(whole) <= WIDTH or not items:
            return [whole]
        inner = margin + INDENT
        if isinstance(value, ast.Call):
            opening, closing = f"{self._text(value.func)}(", ")"
            together = inner + ", ".join(label + self._text(item) for label, item in items)
            if len(together) <= WIDTH:
                return [f"{margin}{start}{opening}", together, f"{margin}{closing}{end}"]
        else:
            brackets = _BRACKETS[type(value)]
            opening, closing = brackets[0], brackets[1]
        lines = [f"{margin}{start}{opening}"]
        texts = [label + self._text(item) for label, item in items]
        if isinstance(value, ast.List) and all(_NUMBER.fullmatch(text) for text in texts):
            row = f"{', '.join(texts)},"
            rows = textwrap.wrap(row, WIDTH - len(inner), break_on_hyphens=False)
            lines += [inner + numbers for numbers in rows]
        else:
            for label, item in items:
                lines += self.lines(inner, label, item, ",")
        return [*lines, f"{margin}{closing}{end}"]

    def _items(self, value: ast.expr) -> list[tuple[str, ast.expr]]:
        """What stands between its brackets, each with its keyword or its key."""
        if isinstance(value, ast.Call):
            items = [("", argument) for argument in value.args]
            for keyword in value.keywords:
                items.append((f"{keyword.arg}=" if keyword.arg else "**", keyword.value))
            return items
        if isinstance(value, ast.Dict):
            labels = [f"{self._text(key)}: " if key else "**" for key in value.keys]
            return list(zip(labels, value.values, strict=True))
        if isinstance(value, ast.Tuple | ast.List | ast.Set):
            return [("", item) for item in value.elts]
        return []

    def _text(self, part: ast.expr) -> str:
        return ast.get_source_segment(self._code, part) or ""
