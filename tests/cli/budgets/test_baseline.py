"""`graphscope check --baseline` fails a figure that has become worse, and says what did that."""

import json
import re
from dataclasses import replace

import pytest

import graphscope as gs
from graphscope import formats
from graphscope.analysis.budgets.gates import BYTES, DELEGATES, RAM, SQNR
from graphscope.model import Metric
from graphscope.model.pte import RUN_TIME
from graphscope.model.values import FrozenDict
from tests.cli.budgets.reading import headline, items, table
from tests.formats.samples import FIXTURES

pytestmark = pytest.mark.slow


def changes(printed):
    """The rows that are not `ok`, without the numbers of their steps."""
    rows = table(printed, "method", "figure", "result", "module", "step")
    return [(*row[:4], re.sub(r" \d+", "", row[4])) for row in rows if row[2] != "ok"]


def test_the_same_lowering_passes_and_the_margins_are_stated(check):
    status, printed, errors = check("int8.gscope --baseline int8.gscope")
    assert (status, errors) == (0, "")
    figures = ["bytes", "RAM", "delegates", "ops outside", "SQNR"]
    assert table(printed, "figure", "result") == [(figure, "ok") for figure in figures]
    assert printed.endswith(
        "A figure is worse than the baseline's with over 1% more bytes or RAM, with one more "
        "delegate or none left, with one more op outside, or with over 1 dB less SQNR.\n"
    )


@pytest.mark.parametrize(
    ("gate", "baseline", "within", "beyond"),
    [
        (BYTES, 1_000_000, 1_010_000, 1_010_001),
        (RAM, 0, 0, 1),
        (DELEGATES, 3, 1, 4),
        (DELEGATES, 3, 1, 0),
        (SQNR, 30, 29, 28.9),
        (SQNR, 140, 110, 60),
    ],
)
def test_the_margins(gate, baseline, within, beyond):
    assert not gate.is_worse(within, baseline)
    assert gate.is_worse(beyond, baseline)


def test_a_pass_that_splits_a_delegate_is_named_with_its_module_in_its_method(check):
    status, printed, _ = check("methods_detour.gscope --baseline methods.gscope")
    assert status == 1
    assert changes(printed) == [
        ("all", "bytes", "worse", "code and unnamed weights", "Detour (new, step)"),
        ("decode", "RAM", "worse", "act", "Detour (new, step)"),
        ("decode", "delegates", "worse", "act", "Detour (new, step)"),
        ("decode", "ops outside", "worse", "act", "Detour (new, step)"),
    ]


def test_taking_that_pass_out_is_better_and_passes(check):
    status, printed, _ = check("float.gscope --baseline detour.gscope")
    assert status == 0
    assert ("forward", "delegates", "better", "act", "Detour (no longer run)") in changes(printed)
    assert "Not compared where the baseline does not tell: SQNR." in printed


def test_an_op_whose_neighbours_have_gone_is_no_new_warning_unless_it_is_new_itself(check):
    status, printed, _ = check("unsqueeze.gscope --baseline unsqueeze_detour.gscope")
    assert [found.severity for found in gs.load("unsqueeze_detour.gscope").findings] == ["note"]
    assert [found.severity for found in gs.load("unsqueeze.gscope").findings] == ["warning"]
    assert (status, items(printed)) == (0, [])
    (new,) = items(check("unsqueeze.gscope --baseline detour.gscope")[1])
    assert new.startswith("new warning: not-delegated")


def test_a_first_delegate_is_no_loss_and_losing_the_last_is_one(check):
    results = table(check("float.pte --baseline portable.pte")[1], "figure", "result")
    assert ("delegates", "better") in results
    results = table(check("portable.pte --baseline float.pte")[1], "figure", "result")
    assert ("delegates", "worse") in results


def test_a_layer_that_stays_float_is_behind_the_bytes_and_a_lost_sqnr_is_no_pass(check):
    status, printed, _ = check("float_down.gscope --baseline int8.gscope")
    assert status == 1
    assert changes(printed) == [
        ("forward", "bytes", "worse", "down", "XNNPACKQuantizer.annotate (step)"),
        ("forward", "SQNR", "not measured", "", ""),
    ]


def test_a_coarser_layer_is_behind_the_sqnr(check):
    status, printed, _ = check("int4_down.gscope --baseline int8.gscope")
    step = "XNNPACKQuantizer.annotate (step)"
    assert (status, changes(printed)[-1]) == (1, ("forward", "SQNR", "worse", "down", step))
    assert "The SQNR is that of the quantized graph" in printed


def test_new_weights_with_an_outlier_are_put_on_their_layer_and_on_the_quantization(check):
    printed = check("outlier.gscope --baseline int8.gscope")[1]
    assert changes(printed)[-1] == ("forward", "SQNR", "worse", "up", "convert_pt2e (step)")
    assert "With other weights than in the baseline: Net · forward." in printed


def test_more_delegates_with_no_op_between_them_are_put_where_they_begin(check):
    printed = check("per_op.gscope --baseline float.gscope")[1]
    row = "forward", "delegates", "worse", "act, down", "XnnpackPartitioner (step)"
    assert row in changes(printed)


def test_an_sqnr_on_other_data_is_compared_and_says_so(check):
    status, printed, _ = check("int8.gscope --baseline float.gscope")
    assert (status, headline(printed)) == (1, "failed, with 1 worse figure")
    assert "The SQNR is on 1 calibration batch, but the baseline's is on the example." in printed


def test_a_calibration_that_only_suits_its_own_batches_fails_on_the_example(check):
    status, printed, _ = check("faint.gscope --baseline int8.gscope --min-sqnr 20")
    figure, result, step = table(printed, "figure", "result", "step")[-1]
    assert (status, figure, result) == (1, "SQNR on the example", "worse")
    assert step.startswith("convert_pt2e")
    assert "The SQNR is on 1 calibration batch." in printed


def test_an_example_is_no_ground_for_a_budget_but_is_told_of(check):
    status, printed, _ = check("faint.gscope --min-sqnr 30")
    assert status == 0
    assert "The SQNR is on 1 calibration batch. On the example, which may be random" in printed


def test_a_float_program_need_not_be_verified_again_unless_it_is_quantized_now(check):
    assert check("float_down.gscope --baseline float.gscope")[0] == 2
    rows = table(check("per_op.gscope --baseline float.gscope")[1], "result")
    assert ("not measured",) not in rows


def test_a_baseline_without_its_ptd_is_no_pass(check, folder):
    check("split.pte")
    next(folder.glob("*.ptd")).unlink()
    status, _, errors = check("split.gscope --baseline split.pte")
    assert status == 2
    assert "baseline was not measured: the bytes" in errors
    assert "put it beside the .pte" in errors


def test_of_two_changes_each_that_may_be_behind_a_figure_is_named(check):
    printed = check("wider_detour.gscope --baseline float.gscope")[1]
    steps = {row[1]: row[4] for row in changes(printed)}
    assert steps["RAM"] == "Detour (new, step), or export (step)"
    assert steps["delegates"] == "Detour (new, step)"


def test_a_method_that_comes_or_goes_is_behind_the_bytes(check):
    assert changes(check("methods.gscope --baseline encode.gscope")[1])[0][4] == (
        "method decode (new)"
    )
    assert changes(check("encode.gscope --baseline methods.gscope")[1])[0][4] == (
        "method decode (gone)"
    )


def test_a_partitioner_that_is_gone_is_named_with_the_modules_that_it_took(check):
    *_, modules, step = changes(check("portable.gscope --baseline float.gscope")[1])[-1]
    assert modules == "up, down and 1 more"
    assert "XnnpackPartitioner (no longer run)" in step


def test_an_empty_baseline_is_a_wrong_option(check):
    status, _, errors = check("float.pte --baseline=")
    assert status == 2
    assert "--baseline: the name of the file is empty" in errors


def test_a_lowering_that_stops_short_of_the_baselines_figures_is_no_pass(check):
    status, printed, _ = check("edge.gscope --baseline portable.gscope")
    assert status == 2
    assert table(printed, "figure", "result")[:2] == [
        ("bytes", "not measured"),
        ("RAM", "not measured"),
    ]


@pytest.mark.parametrize("name", ["int8", "detour", "methods", "others"])
def test_a_pte_and_its_own_trace_pass_against_each_other(name, check):
    assert check(f"{name}.pte --baseline {name}.gscope")[0] == 0
    assert check(f"{name}.gscope --baseline {name}.pte")[0] == 0


def test_what_neither_of_two_ptes_tells_is_named(check):
    status, printed, _ = check("cached.pte --baseline cached.pte")
    assert status == 0
    assert "Not compared where the file does not tell: ops outside and SQNR." in printed


def test_a_pte_names_ops_and_no_step(check):
    status, printed, _ = check("detour.pte --baseline float.gscope")
    assert status == 1
    assert ("ops outside", "+2", "aten.atan, aten.tan") in table(
        printed, "figure", "change", "module"
    )
    assert "| step |" not in printed


def test_a_model_that_is_new_passes_and_one_that_is_gone_does_not(check):
    status, printed, _ = check("others.gscope --baseline portable.gscope")
    assert status == 0
    assert "New since the baseline: Other · forward." in printed
    status, printed, _ = check("portable.gscope --baseline others.gscope")
    assert (status, items(printed)) == (
        2,
        ["not checked: Gone since the baseline, and so not measured: Other · forward."],
    )


def test_a_method_that_is_gone_is_no_pass_in_a_pte_either(check):
    status, _, errors = check("float.pte --baseline methods.pte --max-delegates 1")
    assert status == 2
    assert "Gone since the baseline, and so not measured: decode and encode." in errors


def test_host_time_is_never_a_gate(check):
    check("float.gscope")
    recording = formats.load("float.gscope")
    (pte,) = recording.ptes
    for name, seconds in {"fast": 0.001, "slow": 9.0}.items():
        time = Metric(RUN_TIME, "s", pte.step, FrozenDict({pte.plans[0].output: seconds}))
        formats.save(replace(recording, metrics=(time,)), f"{name}.gscope")
        assert gs.load(f"{name}.gscope").figures[0].seconds == seconds
    assert check("slow.gscope --baseline fast.gscope")[0] == 0


def test_a_baseline_without_source_is_as_good(check):
    check("detour.gscope --baseline float.gscope")
    gs.load("float.gscope").save("plain.gscope", source=False)
    assert check("float.gscope --baseline plain.gscope")[0] == 0
    printed = check("detour.gscope --baseline plain.gscope")[1]
    assert ("forward", "delegates", "worse", "act", "Detour (new, step)") in changes(printed)


def test_an_etrecord_and_a_trace_of_the_first_release_are_baselines(check, run):
    etrecord, first = next(FIXTURES.glob("torch-*/*.etrecord")), FIXTURES / "version-1.gscope"
    check("portable.gscope")
    status, printed, _ = run("check", "portable.gscope", "--baseline", str(etrecord))
    assert (status, table(printed, "figure", "baseline", "now")[0]) == (1, ("delegates", "2", "0"))
    status, printed, _ = run("check", str(first), "--baseline", str(first))
    assert (status, headline(printed)) == (1, "failed, with 2 errors")
    assert set(table(printed, "result")) == {("ok",)}


@pytest.mark.parametrize(
    ("baseline", "why"),
    [
        ("absent.gscope", "cannot open absent.gscope: no such file"),
        ("cut.gscope", "cannot open cut.gscope"),
        ("crashed.gscope", "the recording of crashed.gscope did not end"),
        ("exported.pt2", "no model has a figure in both"),
    ],
)
def test_a_baseline_that_cannot_be_used_is_no_pass_and_hides_no_budget(
    baseline, why, check, folder
):
    check("float.gscope")
    (folder / "cut.gscope").write_bytes((folder / "float.gscope").read_bytes()[:3000])
    (folder / "crashed.gscope").write_bytes((FIXTURES / "journal-1.gscope").read_bytes())
    (folder / "exported.pt2").write_bytes(next(FIXTURES.glob("torch-*/block.pt2")).read_bytes())
    status, _, errors = check(f"float.gscope --baseline {baseline}")
    assert (status, errors.count("\n")) == (2, 1)
    assert why in errors
    assert check(f"float.gscope --baseline {baseline} --max-delegates 0")[0] == 1


def test_the_json_has_the_status_and_each_figure(check):
    status, printed, _ = check("detour.gscope --baseline float.gscope --max-delegates 1 --json")
    data = json.loads(printed)
    step = gs.load("detour.gscope").find("Detour")
    assert (status, data["status"], data["not_checked"]) == (1, 1, [])
    assert data["figures"][2] == {
        "model": "Net",
        "method": "forward",
        "figure": "delegates",
        "baseline": 1,
        "value": 2,
        "not_counted": None,
        "inputs": None,
        "baseline_inputs": None,
        "budget": 1,
        "result": "budget broken",
        "module": "act",
        "step": f"Detour (new, step {step.index})",
    }
