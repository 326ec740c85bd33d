"""Symbolic sizes are printed as SymPy prints them, and never evaluated."""

import pytest
import sympy
from torch.utils._sympy.functions import FloorDiv, Max, Mod

from graphscope.formats.exported.symbols import printed_expression

s0, s1 = sympy.symbols("s0 s1", positive=True, integer=True)


@pytest.mark.parametrize(
    ("expression", "printed"),
    [
        (s0 - s1 - 1, "s0 - s1 - 1"),
        (1 - s0, "1 - s0"),
        (4 * s0**2 * (s1 + 1), "4*s0**2*(s1 + 1)"),
        (FloorDiv(s0 + 1, 2) + 1, "(((s0 + 1)//2)) + 1"),
        (3 * FloorDiv(s0 * s1, 7), "3*(((s0*s1)//7))"),
        (Max(2, Mod(s0, 8)), "Max(2, Mod(s0, 8))"),
        (2 * Mod(s0, 8) + s1, "s1 + 2*(Mod(s0, 8))"),
        (sympy.Eq(s0, s1) & (s0 >= 2), "Eq(s0, s1) & (s0 >= 2)"),
    ],
)
def test_an_expression_is_printed(expression, printed):
    assert printed_expression(sympy.srepr(expression)) == printed == str(expression)


@pytest.mark.parametrize("text", ["2*s0 + 1", "Add(Symbol('s0'"])
def test_any_other_text_stays_as_it_is(text):
    assert printed_expression(text) == text


def test_code_in_an_expression_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "Integer(open('made', 'w').write('x'))"
    assert printed_expression(code) == code
    assert list(tmp_path.iterdir()) == []
