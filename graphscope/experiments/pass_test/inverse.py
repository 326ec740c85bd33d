"""Finds the argument from which a constructor worked out an attribute, as in `low + 5`."""

import ast
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Constant, ast.Name, ast.operator, ast.unaryop, ast.Load)
_DIGITS = 12


def argument_for(result: Any, expression: ast.expr, parameter: str) -> int | float | None:
    """None unless the expression is arithmetic on the parameter alone, and a number fits."""
    parts = list(ast.walk(expression))
    names = {part.id for part in parts if isinstance(part, ast.Name)}
    is_arithmetic = names == {parameter} and all(isinstance(part, _ARITHMETIC) for part in parts)
    if not is_arithmetic or type(result) not in (bool, int, float):
        return None
    code = compile(ast.Expression(expression), "<argument>", "eval")

    def value_at(number: float) -> Any:
        return eval(code, {parameter: number})

    with suppress(ArithmeticError, TypeError, ValueError):
        for guess in _guesses(result, value_at(1), value_at(2)):
            with suppress(ArithmeticError):
                if math.isclose(value_at(guess), result):
                    return guess
    return None


def _guesses(result: float, at_one: float, at_two: float) -> Iterator[int | float]:
    """For a negation, a straight line, a reciprocal, a square and a power."""
    if isinstance(result, bool):
        yield from (True, False)
        return
    guesses = [1 + (result - at_one) / (at_two - at_one)]
    if result > 0:
        guesses += [at_one / result, math.sqrt(result), math.log2(result), math.log2(result + 1)]
    for guess in guesses:
        number = float(f"{guess:.{_DIGITS}g}")
        yield int(number) if number.is_integer() else number
