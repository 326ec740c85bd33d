"""`graphscope check` holds each method of a file to the budgets that it is given."""

import json
import os
from dataclasses import replace

import pytest
import torch
from executorch.exir import to_edge
from executorch.exir.backend.backend_details import PreprocessResult

import graphscope as gs
from graphscope import formats
from tests.analysis.facts.test_scratch import lowered, vela
from tests.cli.budgets import lowerings
from tests.cli.budgets.reading import headline, items, rendered, table, text_of
from tests.cli.samples import command

pytestmark = pytest.mark.slow

ALL_KEPT = "--max-bytes 2MB --max-ram 256kB --max-delegates 3 --min-sqnr 20"


def test_a_model_within_its_budgets_passes_with_the_figures_of_its_cards(check):
    status, printed, errors = check(f"int8.gscope {ALL_KEPT}")
    assert (status, errors, headline(printed)) == (0, "", "passed")
    assert table(printed, "model", "method", "figure", "budget", "result") == [
        ("Net", "forward", "bytes", "max 2.0 MB", "ok"),
        ("Net", "forward", "RAM", "max 256.0 kB", "ok"),
        ("Net", "forward", "delegates", "max 3", "ok"),
        ("Net", "forward", "SQNR", "min 20.0 dB", "ok"),
    ]
    summary = str(gs.load("int8.gscope").summary)
    for figure, now in table(printed, "figure", "now"):
        assert figure == "delegates" or f"**{now.removesuffix(' + scratch')}**" in summary


def test_each_broken_budget_names_the_modules_with_most_of_it(check):
    status, printed, _ = check("detour.gscope --max-bytes 10kB --max-ram 1kB --max-delegates 1")
    assert (status, headline(printed)) == (1, "failed, with 3 broken budgets")
    assert table(printed, "result", "module") == [
        ("budget broken", "up, down and 1 more"),
        ("budget broken", "up, act"),
        ("budget broken", "act"),
    ]


def test_a_budget_of_zero_is_a_budget(check):
    assert check("float.pte --max-delegates 0")[0] == 1
    assert check("portable.pte --max-delegates 0")[0] == 0
    assert check("portable.pte --min-sqnr 0")[0] == 2


def test_a_figure_at_its_budget_passes_and_one_just_past_it_is_written_in_full(check):
    assert check("float.pte --max-ram 4160 --max-delegates 1")[0] == 0
    status, printed, _ = check("float.pte --max-ram 4159")
    assert (status, table(printed, "now", "budget")) == (1, [("4,160 B + scratch", "max 4,159 B")])
    assert table(check("float.pte --max-ram 4.2kB")[1], "now", "budget", "result") == [
        ("4,160 B + scratch", "max 4,200 B", "ok")
    ]
    assert table(check("float.pte --max-ram 1.5MiB")[1], "now", "budget") == [
        ("4.2 kB + scratch", "max 1,572,864 B")
    ]


def test_an_sqnr_just_below_its_budget_does_not_look_equal_to_it(check):
    check("int8.gscope")
    sqnr = gs.load("int8.gscope").figures[0].sqnr
    assert check(f"int8.gscope --min-sqnr {sqnr!r}")[0] == 0
    status, printed, _ = check(f"int8.gscope --min-sqnr {sqnr + 1e-4}")
    ((now, budget),) = table(printed, "now", "budget")
    assert status == 1
    assert float(now.split()[0]) < float(budget.split()[1])


@pytest.mark.parametrize("option", ["--max-bytes=-2MB", "--max-ram=nan", "--min-sqnr=inf"])
def test_a_bad_budget_is_one_line_that_names_its_option(option, run):
    status, printed, errors = run("check", "run.gscope", option)
    assert (status, printed, errors.count("\n")) == (2, "", 1)
    assert f"argument {option.partition('=')[0]}: " in errors


def test_bytes_are_those_of_a_program_and_the_rest_those_of_each_method(check):
    status, printed, _ = check("methods_detour.gscope --max-bytes 1MB --max-delegates 1")
    assert status == 1
    assert table(printed, "method", "figure", "result") == [
        ("all", "bytes", "ok"),
        ("encode", "delegates", "ok"),
        ("decode", "delegates", "budget broken"),
    ]


def test_each_model_is_checked_but_one_that_was_only_exported(check):
    status, printed, _ = check("others.gscope --max-bytes 10kB")
    assert status == 1
    assert table(printed, "model", "result") == [("Other", "ok"), ("Net", "budget broken")]
    assert "Left out, since neither lowered nor quantized: Tanh." in printed


def test_the_bytes_of_a_ptd_count_and_a_missing_one_is_no_pass(check, folder):
    check("split.pte")
    (ptd,) = folder.glob("*.ptd")
    size = (folder / "split.pte").stat().st_size + ptd.stat().st_size
    for file in ("split.pte", "split.gscope"):
        assert [check(f"{file} --max-bytes {limit}")[0] for limit in (size, size - 1)] == [0, 1]
    ptd.unlink()
    assert check("split.pte --max-bytes 1kB")[0] == 1
    for option in ("--max-bytes 2MB", "--baseline split.gscope"):
        status, _, errors = check(f"split.pte {option}")
        assert status == 2
        assert "put it beside the .pte" in errors


def test_ram_says_that_it_leaves_out_the_scratch_of_xnnpack(check):
    said = "RAM does not count the scratch of XnnpackBackend, which the file does not state."
    assert said in check("float.pte --max-ram 256kB")[1]
    assert "scratch" not in check("portable.pte --max-ram 256kB")[1]


def test_ram_counts_the_scratch_of_an_npu_and_does_not_pass_without_it(check, folder):
    for name, blob in {"npu": vela(scratch_size=300_000), "silent": b"unknown"}.items():
        manager = lowered("EthosUBackend", PreprocessResult(blob))
        (folder / f"{name}.pte").write_bytes(manager.buffer)
    status, printed, _ = check("npu.pte --max-ram 256kB")
    assert (status, table(printed, "now", "module")) == (1, [("300.0 kB", "a delegate's scratch")])
    status, _, errors = check("silent.pte --max-ram 256kB")
    assert status == 2
    assert "The scratch of EthosUBackend is unknown" in errors


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("int8.pte --min-sqnr 20", "check one from graphscope record --verify"),
        ("float_down.gscope --min-sqnr 20", "Record with --verify"),
        ("methods.gscope --min-sqnr 20", "the SQNR of Net · encode and Net · decode"),
        ("edge.gscope --max-bytes 2MB", "Record the lowering through to_executorch()"),
        ("edge.gscope --max-ram 2MB", "Record the lowering through to_executorch()"),
    ],
)
def test_a_budget_on_a_figure_that_was_not_measured_says_how_to_measure_it(line, advice, check):
    status, printed, errors = check(line)
    assert (status, headline(printed)) == (2, "could not be checked")
    assert set(table(printed, "now", "result")) == {("unknown", "not measured")}
    assert advice in items(printed)[0]
    assert advice in errors


def test_a_float_program_has_the_sqnr_that_verify_measured(check):
    status, printed, _ = check("float.gscope --min-sqnr 100 --json")
    assert status == 0
    assert 100 < json.loads(printed)["figures"][0]["value"] <= 150


def test_data_on_which_the_model_gives_only_nan_is_no_pass(check):
    with gs.record(data=[(lowerings.X[0] * torch.nan,)], save="nan.gscope"):
        lowerings.lowered(lowerings.quantized(lowerings.quantizer()))
    status, printed, _ = check("nan.gscope --min-sqnr 20")
    assert status == 2
    assert "The reason: the float model gives no finite number on 1 batch of data=." in printed


@pytest.mark.parametrize(
    ("data", "left_out"),
    [
        ([lowerings.X] * 33, "the rest of data=: only the first 32 batches could be kept"),
        ([lowerings.X, (torch.ones(3),)], "batch 2 of data=: no exported method takes"),
    ],
)
def test_an_sqnr_on_a_part_of_the_data_can_break_a_budget_but_not_meet_it(data, left_out, check):
    with gs.record(data=data, save="part.gscope"):
        lowerings.quantized(lowerings.quantizer())
    status, printed, _ = check("part.gscope --min-sqnr 20")
    assert (status, table(printed, "result")) == (2, [("not measured",)])
    assert left_out in items(printed)[0]
    assert check("part.gscope --min-sqnr 90")[0] == 1
    status, printed, _ = check("part.gscope --baseline part.gscope")
    assert status == 0
    assert left_out in text_of(rendered(printed))


def test_a_broken_budget_counts_before_a_figure_that_was_not_measured(check):
    status, printed, errors = check("int8.pte --max-bytes 1kB --min-sqnr 20")
    assert (status, table(printed, "result")) == (1, [("budget broken",), ("not measured",)])
    assert "was not measured" in errors


def test_many_methods_make_a_short_table_with_those_that_fail(check, folder):

    programs = {
        f"m{size}": torch.export.export(torch.nn.ReLU(), (torch.ones(4 * size),))
        for size in range(1, 10)
    }
    (folder / "many.pte").write_bytes(to_edge(programs).to_executorch().buffer)
    status, printed, _ = check("many.pte --max-ram 250 --max-delegates 0 --max-bytes 1MB")
    rows = table(printed, "method", "result")
    assert (status, len(rows)) == (1, 16)
    assert [method for method, result in rows if result != "ok"] == ["m8", "m9"]
    assert "Not shown: 3 more figures (3 ok)." in printed
    assert len(json.loads(check("many.pte --max-ram 250 --json")[1])["figures"]) == 9


def test_the_users_text_stays_text(check, run):
    text = "a|b <img src=x> *c* [d](e) @team \x1b[31m\n# f"
    check("float.gscope")
    recording = formats.load("float.gscope")
    programs = tuple(replace(program, model=text) for program in recording.programs)
    formats.save(replace(recording, programs=programs), "*odd*.gscope")
    _, printed, errors = run("check", "*odd*.gscope", "--max-delegates", "0", "--baseline", text)
    assert table(printed, "model") == [(r"a|b <img src=x> *c* [d](e) @team \x1b[31m\n# f",)]
    assert text_of(rendered(printed)[0]).startswith("*odd*.gscope against a|b <img")
    assert not {"img", "a", "em", "h1"} & {element.tag for element in rendered(printed).iter()}
    assert "\x1b" not in printed + errors


@pytest.mark.parametrize("kind", [".gscope", ".pte"])
def test_it_needs_no_torch(kind, check):
    line = f"detour{kind} --baseline float{kind} --max-bytes 2MB --max-ram 256kB"
    expected = check(line)[1]
    done = command("check", *line.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, done.stdout) == (1, expected)
    assert "graphscope.analysis.budgets.verdict" in imported
    assert not imported & {"torch", "executorch", "torchao"}
