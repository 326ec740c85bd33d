"""Prints a saved symbolic size as SymPy would, from its syntax tree: it is never evaluated."""

import ast
import re
from functools import lru_cache
from typing import NamedTuple

_LONGEST = 20_000
_CONSTRUCTED = re.compile(r"[\w(), .'=+-]*(Symbol|Integer|Float|Rational)\([\w(), .'=+-]*")

# How tightly each form binds, which decides where parentheses go.
_LOGIC, _RELATION, _SUM, _PRODUCT, _POWER, _ATOM = range(6)
_INFIX = {
    "And": (" & ", _RELATION),
    "Or": (" | ", _RELATION),
    "GreaterThan": (" >= ", _LOGIC),
    "StrictGreaterThan": (" > ", _LOGIC),
    "LessThan": (" <= ", _LOGIC),
    "StrictLessThan": (" < ", _LOGIC),
    "Rational": ("/", _PRODUCT),
    "Pow": ("**", _POWER),
}
_FUNCTION_NAMES = {"Equality": "Eq", "Unequality": "Ne"}


class _Printed(NamedTuple):
    text: str
    binding: int


@lru_cache(maxsize=1024)
def printed_expression(saved: str) -> str:
    """Turns `Mul(Integer(2), Symbol('s0'))` into `2*s0`. Any other text stays as it is."""
    if len(saved) > _LONGEST:
        return f"{saved[:100]}…"
    if not _CONSTRUCTED.fullmatch(saved):
        return saved
    try:
        return _print(ast.parse(saved, mode="eval").body).text
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return saved


def _print(tree: ast.expr) -> _Printed:
    match tree:
        case ast.Constant(value=value):
            return _Printed(str(value), _ATOM)
        case ast.Name(id=name):
            return _Printed(name, _ATOM)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return _Printed(f"-{_print(operand).text}", _PRODUCT)
        case ast.Call(func=ast.Name(id=name), args=args) if args:
            return _call(name, [_print(arg) for arg in args])
    raise ValueError("not a SymPy expression")


def _call(name: str, operands: list[_Printed]) -> _Printed:
    def joined(sign: str, least: int) -> str:
        """An operand that binds less tightly than `least` gets parentheses."""
        return sign.join(text if binding >= least else f"({text})" for text, binding in operands)

    if name in ("Symbol", "Integer", "Float"):
        return operands[0]
    if name == "Add":
        return _Printed(joined(" + ", _SUM).replace(" + -", " - "), _SUM)
    if name == "Mul":
        return _Printed(re.sub(r"^-1\*", "-", joined("*", _PRODUCT)), _PRODUCT)
    if name in ("FloorDiv", "CleanDiv"):
        return _Printed(f"({joined('//', _ATOM)})", _RELATION)
    if name in _INFIX:
        sign, binding = _INFIX[name]
        return _Printed(joined(sign, binding + 1), binding)
    binding = _RELATION if name.endswith("Mod") else _ATOM
    return _Printed(f"{_FUNCTION_NAMES.get(name, name)}({joined(', ', _LOGIC)})", binding)
