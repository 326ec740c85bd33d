"""`graphscope check --rule` applies a team's own rules, and never passes one that did not run."""

import json
import sys

import pytest

from tests.cli.samples import lowering

RULES = """
import sys
import graphscope as gs

def no_gelu(graph):
    print("looking")
    return [node for node in graph.nodes if "gelu" in node.target]

@gs.rule(name="slow-op", severity="warning", message="It is slow.")
def slow(graph):
    return [node for node in graph.nodes if "gelu" in node.target or "erf" in node.target]

def raises(graph):
    return 1 / 0

def exits(graph):
    sys.exit(0)

def gives_names(graph):
    return ["x"]

def gives_a_truth(graph):
    return False

LIMIT = 3
"""


@pytest.fixture(autouse=True)
def team_rules(folder):
    (folder / "team_rules.py").write_text(RULES)
    (folder / "quits.py").write_text("raise SystemExit(0)")
    for operator in ("gelu", "erf", "tanh"):
        lowering(f"{operator}.gscope", operator)
    yield
    sys.modules.pop("team_rules", None)


def test_a_rule_in_the_working_folder_fails_the_step_that_broke_it(run):
    assert run("check", "gelu.gscope")[0] == 0
    assert run("check", "tanh.gscope", "--rule", "team_rules:no_gelu")[0] == 0
    status, printed, _ = run("check", "gelu.gscope", "--rule", "team_rules:no_gelu")
    assert status == 1
    assert printed.startswith("error: no_gelu at step 2, Swap\n  Swap broke no_gelu, at gelu.\n")


def test_several_rules_each_count_once_and_what_they_print_stays_out_of_the_json(run):
    names = ("no_gelu", "slow", "no_gelu")
    status, printed, _ = run(
        "check", "gelu.gscope", "--json", *(f"--rule=team_rules:{name}" for name in names)
    )
    found = [(entry["rule"], entry["severity"]) for entry in json.loads(printed)]
    assert (status, found) == (1, [("no_gelu", "error"), ("slow-op", "warning")])


@pytest.mark.parametrize(("baseline", "status"), [("gelu", 0), ("erf", 1), ("tanh", 1)])
def test_a_rule_is_applied_to_the_baseline_too(baseline, status, run):
    options = "--rule", "team_rules:slow", "--baseline", f"{baseline}.gscope"
    assert run("check", "gelu.gscope", *options)[0] == status


@pytest.mark.parametrize("more", [(), ("--json",), ("--baseline", "tanh.gscope")])
@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("team_rules", "--rule takes module:function, such as rules:no_tanh, not 'team_rules'"),
        ("./team_rules.py:slow", "--rule takes module:function"),
        ("absent:slow", "could not be imported: ModuleNotFoundError: No module named 'absent'"),
        ("team_rules:absent", "module 'team_rules' has no attribute 'absent'"),
        ("quits:slow", "the rule quits:slow could not be imported: SystemExit"),
        ("team_rules:LIMIT", "must be a function of a Snapshot, but its type is int"),
        ("team_rules:raises", "the rule team_rules:raises failed: ZeroDivisionError"),
        ("team_rules:exits", "the rule team_rules:exits failed: SystemExit"),
        ("team_rules:gives_names", "must give Nodes, not 'x'"),
        ("team_rules:gives_a_truth", "must give Nodes, not False"),
    ],
)
def test_a_rule_that_cannot_run_is_a_clear_error(rule, words, more, run):
    status, _, errors = run("check", "tanh.gscope", "--rule", rule, *more)
    assert status == 2
    assert words in errors.splitlines()[0]


def test_an_error_of_one_rule_counts_before_the_failure_of_another(run):
    rules = "--rule=team_rules:raises", "--rule=team_rules:no_gelu"
    assert run("check", "gelu.gscope", *rules)[0] == 1
