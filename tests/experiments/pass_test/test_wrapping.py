"""Long statements are broken at their brackets."""

from graphscope.experiments.pass_test.wrapping import wrapped

LONG = "a" * 45


def test_arguments_stay_together_if_they_fit():
    assert wrapped(f"    y = function({LONG}, key={LONG[:40]})") == [
        "    y = function(",
        f"        {LONG}, key={LONG[:40]}",
        "    )",
    ]


def test_each_item_of_a_long_collection_gets_a_line():
    assert wrapped(f'return f({{"é": {LONG}, 2: ({LONG},)}}, 1)') == [
        "return f(",
        "    {",
        f'        "é": {LONG},',
        f"        2: ({LONG},),",
        "    },",
        "    1,",
        ")",
    ]


def test_an_import():
    assert wrapped(f"from {LONG}.{LONG} import A, B") == [
        f"from {LONG}.{LONG} import (",
        "    A,",
        "    B,",
        ")",
    ]


def test_a_line_that_is_no_whole_statement_stays():
    assert wrapped(f"if f({LONG}, {LONG}, {LONG}):") == [f"if f({LONG}, {LONG}, {LONG}):"]


def test_a_long_list_of_numbers_fills_its_lines():
    lines = wrapped(f"scales = {[-1e-05] * 14}")
    assert lines == ["scales = [", "   " + " -1e-05," * 12, "    -1e-05, -1e-05,", "]"]
