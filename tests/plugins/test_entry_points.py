"""Packages that register records and rules, the broken ones too."""

import subprocess
import sys

import pytest
import torch
from torch import fx
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from graphscope.cli import main
from tests.plugins.packages import on_the_path, write_package

NO_TANH = "def no_tanh(graph):\n    return [n for n in graph if 'tanh' in n.target]\n"


class Swap(PassBase):
    def call(self, module):
        return swap(module)


def swap(module):
    list(module.graph.nodes)[1].target = torch.tanh
    return PassResult(module, True)


def relu():
    return fx.symbolic_trace(lambda x: torch.relu(x))


def swapped():
    module = relu()
    with gs.record() as trace:
        Swap()(module)
    return trace


def found_in(trace):
    return [(finding.rule, finding.step.name, finding.nodes) for finding in trace.findings]


@pytest.fixture
def install(tmp_path):
    """The folder is on the path, and has been read, before any package is in it."""
    folder = tmp_path / "site"
    folder.mkdir()
    with on_the_path(folder):
        assert found_in(swapped()) == []
        yield lambda name, code, **members: write_package(folder, name, code, **members)


def test_a_rule_gives_what_check_gives(install):
    install("team-rules", NO_TANH, rules=["no_tanh"])
    trace = swapped()
    assert found_in(trace) == [("no_tanh", "Swap", ["relu"])]
    assert trace.findings == trace.check(sys.modules["team_rules"].no_tanh)
    assert trace.findings[0].key == swapped().findings[0].key


def test_a_rule_in_two_entries_runs_once_and_a_lambda_has_its_entrys_name(install):
    code = f"{NO_TANH}both = [no_tanh, lambda graph: no_tanh(graph)]"
    install("team-rules", code, rules=["no_tanh", "both"])
    assert sorted(finding.rule for finding in swapped().findings) == ["both", "no_tanh"]


def test_check_applies_a_rule_that_came_after_the_trace_was_saved(install, tmp_path, capsys):
    old, new = tmp_path / "old.gscope", tmp_path / "new.gscope"
    swapped().save(old)
    assert main(["check", str(old)]) == 0
    install("team-rules", NO_TANH, rules=["no_tanh"])
    assert main(["check", str(old)]) == 1
    assert "error: no_tanh at step 0, Swap" in capsys.readouterr().out
    gs.load(old).save(new)
    install("more-rules", NO_TANH.replace("no_tanh", "plain"), rules=["plain"])
    assert [finding.rule for finding in gs.load(new).findings] == ["no_tanh", "plain"]


def test_a_rule_that_saw_only_placeholders_says_so(install, tmp_path):
    swapped().save(tmp_path / "before.gscope", source=False)
    install("team-rules", NO_TANH, rules=["no_tanh"])
    swapped().save(tmp_path / "after.gscope", source=False)
    (late,) = gs.load(tmp_path / "before.gscope").findings
    (saved,) = gs.load(tmp_path / "after.gscope").findings
    assert late.message.endswith("so the rule saw placeholders for strings.")
    assert saved.message == "Swap broke no_tanh, at relu."


def test_an_exception_points_to_a_packages_finding(install):
    install("team-rules", NO_TANH, rules=["no_tanh"])
    module = relu()
    with pytest.raises(ValueError) as raised, gs.record():
        Swap()(module)
        raise ValueError
    (note,) = raised.value.__notes__
    assert note.startswith("graphscope: this may follow from step 0 (no_tanh): Swap broke no_tanh")


def test_a_rule_with_a_built_in_name_takes_nothing_of_that_rules(install, tmp_path):
    install("team-rules", f"{NO_TANH}R = gs.rule(no_tanh, name='pass-raised')", rules=["R"])
    swapped().save(tmp_path / "t.gscope")
    trace = gs.load(tmp_path / "t.gscope")
    (finding,) = trace.findings
    assert (finding.rule, finding.message) == ("pass-raised", "Swap broke pass-raised, at relu.")
    assert "not tried" not in (finding.advice or "")


@pytest.mark.parametrize("key", ["Swap", "'aliases.Alias'", f"'{__name__}:Swap'", "Swap.__base__"])
def test_a_pass_is_named_by_its_class_or_by_any_path_to_it(key, install):
    code = f"Alias = Swap = sys.modules['{__name__}'].Swap\n"
    code += f"B = gs.Backend(pass_traits={{{key}: 'changes_values'}})"
    install("aliases", code, backends=["B"])
    assert swapped().find("Swap")._data.traits == ("changes_values",)


def test_a_function_may_have_traits(install):
    code = f"B = gs.Backend(pass_traits={{'{__name__}.swap': ['quantizes']}})"
    install("my-npu", code, backends=["B"])
    module = relu()
    with gs.record() as trace:
        PassManager([swap])(module)
    assert trace.find("swap")._data.traits == ("quantizes",)


def test_a_packages_quant_args_are_read_outside_a_recording_too(install):
    install("my-npu", "B = gs.Backend(quant_meta=['my_qparams'])", backends=["B"])
    swapped()
    module = relu()
    before = gs.snapshot(module)
    list(module.graph.nodes)[1].meta["my_qparams"] = {"scale": 0.5}
    assert [args.scale for args in gs.snapshot(module)["relu"].quant] == [0.5]
    assert [list(change.fields) for change in gs.diff(before, module).changed] == [["quant"]]


LOADING = "loading the graphscope.backends entry B of the package bad-npu failed: "


@pytest.mark.gaps
@pytest.mark.parametrize(
    ("code", "gap"),
    [
        ("sys.exit(3)", f"{LOADING}SystemExit: 3"),
        ("import no_sdk", f"{LOADING}ModuleNotFoundError: No module named 'no_sdk'"),
        ("", f"{LOADING}AttributeError: module 'bad_npu' has no attribute 'B'"),
        (
            "B = 7",
            f"{LOADING}GraphscopeError: it must name a gs.Backend or a list of them, not 7",
        ),
        (
            "B = gs.Backend(pass_traits={'bad_npu.Gone': ['quantizes']})",
            "the package bad-npu gives traits to bad_npu.Gone, which is not there",
        ),
    ],
)
def test_a_broken_record_is_a_gap_and_the_others_work(code, gap, install):
    install("bad-npu", code, backends=["B"])
    good = f"B = [gs.Backend(pass_traits={{'{__name__}.Swap': ['quantizes']}})]"
    install("good-npu", good, backends=["B"])
    with pytest.warns(RuntimeWarning, match="bad-npu"):
        trace = swapped()
    assert (trace.gaps, trace.find("Swap")._data.traits) == ([gap], ("quantizes",))


@pytest.mark.gaps
@pytest.mark.parametrize(
    ("code", "gap"),
    [
        ("raise OSError('no licence')", "entry R of the package bad-rules failed: OSError"),
        ("R = 'text'", "a rule must be a function that takes a Snapshot and gives Nodes"),
        ("R = lambda graph: sys.exit(3)", "the rule R of the package bad-rules failed: SystemExit"),
        ("R = lambda graph: ['relu']", "the rule R must give Nodes, not 'relu'"),
    ],
)
def test_a_broken_rule_is_a_gap_and_check_does_not_pass(code, gap, install, tmp_path, capsys):
    install("bad-rules", code, rules=["R"])
    install("team-rules", f"{NO_TANH}R = gs.rule(severity='note')(no_tanh)", rules=["R"])
    module, path = relu(), tmp_path / "t.gscope"
    with gs.record(save=path):
        Swap()(module)
    trace = gs.load(path)
    assert found_in(trace) == [("no_tanh", "Swap", ["relu"])]
    (said,) = trace.gaps
    assert gap in said
    assert main(["check", str(path)]) == 2
    assert "bad-rules" in capsys.readouterr().err


@pytest.mark.gaps
def test_a_damaged_list_of_entry_points_spoils_no_other(install):
    folder = install("bad-rules", "")
    (folder / "bad_rules-1.0.dist-info/entry_points.txt").write_text("[graphscope.rules]\nR\n")
    install("team-rules", NO_TANH, rules=["no_tanh"])
    trace = swapped()
    assert found_in(trace) == [("no_tanh", "Swap", ["relu"])]
    assert "reading the entry points of the package bad-rules failed" in trace.gaps[0]


def test_an_interrupt_in_a_rule_is_not_swallowed(install):
    install("team-rules", "def R(graph):\n    raise KeyboardInterrupt", rules=["R"])
    trace = swapped()
    with pytest.raises(KeyboardInterrupt):
        found_in(trace)


def test_opening_a_trace_imports_no_package_until_its_findings_are_read(tmp_path):
    swapped().save(tmp_path / "t.gscope")
    write_package(tmp_path, "my-npu", "print('record')\nB = gs.Backend()", backends=["B"])
    write_package(tmp_path, "team-rules", f"print('rules')\n{NO_TANH}", rules=["no_tanh"])
    script = (
        "import sys, graphscope as gs; trace = gs.load('t.gscope'); print('open');"
        "print(trace.findings[0].rule, 'torch' in sys.modules); str(trace.summary)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["open", "rules", "no_tanh False"], done.stderr
