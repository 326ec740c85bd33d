"""Against a baseline, a warning fails if it is new, and an error fails in any case."""

import json

import pytest

from graphscope import formats
from graphscope.model import Counts, Finding, Graph, Node, Program, Recording, Step, Summary
from tests.cli.budgets.reading import headline, items

GRAPH = Graph(tuple(Node(name, "placeholder", name, module=(f"of_{name}",)) for name in "xy"))


def saved(name, *findings, first_pass="Demo", **fields):
    """Steps 1 and 2 are two runs of one pass, unless the first has another name."""
    steps = (
        Step(0, "to_edge", "stage", after=GRAPH, program=0),
        Step(1, first_pass, "pass", 0, None, GRAPH, GRAPH, program=0),
        Step(2, "Demo", "pass", 0, None, GRAPH, GRAPH, program=0),
    )
    summary = Summary((Counts(),) * 3, findings)
    formats.save(Recording(steps, summary=summary, programs=(Program(),), **fields), name)


def warning(step=1, node="x", message="It may break.", rule="a-rule"):
    return Finding(rule, "warning", step, (node,), message)


def against(run, *options):
    return run("check", "new.gscope", "--baseline", "old.gscope", *options)


def test_a_new_warning_fails_with_its_module_and_its_step(run):
    saved("old.gscope", warning())
    saved("new.gscope", warning(), warning(node="y", message="So may *this*."))
    status, printed, _ = against(run)
    assert (status, headline(printed)) == (1, "failed, with 1 new warning")
    assert items(printed) == ["new warning: a-rule in of_y, at Demo (step 1). So may *this*."]
    assert "Not new: 1 warning (a-rule)." in printed
    assert [entry["new"] for entry in json.loads(against(run, "--json")[1])["findings"]] == [
        False,
        True,
    ]


def test_a_warning_on_several_modules_is_headed_by_the_first(run):
    saved("old.gscope")
    saved("new.gscope", Finding("a-rule", "warning", 1, ("x", "y", "y"), "It is x."))
    assert items(against(run)[1]) == [
        "new warning: a-rule in of_x and 1 more, at Demo (step 1). It is x."
    ]


def test_a_warning_that_has_moved_to_another_step_or_gone_is_not_new(run):
    saved("old.gscope", warning(message="At step 1."), warning(node="y"))
    saved("new.gscope", warning(step=2, message="At step 2."), first_pass="Added")
    assert against(run)[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "rule", "status"),
    [("xy", "x", "a-rule", 0), ("x", "xy", "a-rule", 1), ("xy", "x", "b-rule", 1)],
)
def test_a_warning_is_not_new_on_fewer_of_its_nodes(old, new, rule, status, run):
    saved("old.gscope", Finding("a-rule", "warning", 1, tuple(old), "It costs 22 dB."))
    saved("new.gscope", Finding(rule, "warning", 1, tuple(new), "It costs 24 dB."))
    assert against(run)[0] == status


def test_one_more_of_the_same_fault_is_new(run):
    saved("old.gscope", warning())
    saved("new.gscope", warning(), warning(step=2))
    assert items(against(run)[1]) == [
        "new warning: a-rule in of_x, at Demo (step 2). It may break."
    ]


def test_an_error_fails_although_the_baseline_has_it_too(run):
    for name in ("old.gscope", "new.gscope"):
        saved(name, Finding("a-rule", "error", 1, (), "It broke."))
    status, printed, _ = against(run)
    assert (status, items(printed)) == (1, ["error: a-rule at Demo (step 1). It broke."])


def test_a_warning_that_needs_verify_is_not_new_against_a_baseline_without_it(run):
    saved("old.gscope")
    saved("new.gscope", warning(rule="quant-loss"))
    status, printed, _ = against(run)
    assert status == 0
    assert "Not compared: 1 warning (quant-loss), which the baseline could not have" in printed


def test_many_new_warnings_make_a_short_list(run):
    saved("old.gscope")
    saved("new.gscope", *(warning(message=f"Fault {number}. " * 999) for number in range(40)))
    printed = against(run)[1]
    assert items(printed)[6:] == ["and 34 more, which --json has"]
    assert len(printed) < 4000


@pytest.mark.parametrize("name", ["old.gscope", "new.gscope"])
@pytest.mark.parametrize("fields", [{"interrupted": True}, {"internal_errors": ("a hook failed",)}])
def test_a_trace_that_was_not_checked_whole_is_no_pass_on_either_side(name, fields, run):
    saved("old.gscope")
    saved("new.gscope")
    saved(name, **fields)
    status, printed, errors = against(run)
    assert (status, headline(printed)) == (2, "could not be checked")
    assert name in errors
