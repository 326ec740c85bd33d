"""A backend that lives in a package of its own, built and installed as its users would."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from executorch.exir import to_edge_transform_and_lower

import graphscope as gs
from graphscope.cli import main
from graphscope.formats.etdump.clock import counts_ticks
from tests.cases.faults import Apply
from tests.plugins.packages import on_the_path, write_package
from tests.plugins.readings import readings

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PACKAGE = Path(__file__).parent / "toy-npu"


def run(*command):
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check")
    run("-m", "pip", "install", *offline, "--target", folder, PACKAGE)
    return folder


def layers(x):
    hidden = torch.tanh(torch.relu(x + x) - x)
    return torch.sin(torch.ops.aten.mul.Scalar(hidden - x, 16.0))


def lower():
    from toy_npu.partitioner import ToyPartitioner

    torch.manual_seed(0)
    program = torch.export.export(Apply(layers), (torch.randn(4, 8),))
    return to_edge_transform_and_lower(program, partitioner=[ToyPartitioner()]).to_executorch()


@pytest.fixture(scope="module")
def files(site, tmp_path_factory):
    """One recording in each form, with what was read off it while the package was there."""
    folder = tmp_path_factory.mktemp("files")
    with on_the_path(site):
        with gs.record(verify=True, save=folder / "whole.gscope") as trace:
            (folder / "toy.pte").write_bytes(lower().buffer)
            shutil.copy(folder / "whole.gscope", folder / "journal.gscope")
        trace.save(folder / "shared.gscope", source=False)
        present = [readings(trace), readings(gs.load(folder / "shared.gscope"))]
        (folder / "readings.json").write_text(json.dumps(present))
    return folder


@pytest.fixture(scope="module")
def trace(files):
    """Each test of it is also one of a trace whose package is gone."""
    return gs.load(files / "whole.gscope")


def test_its_refusals_are_in_its_own_words(trace):
    (row,) = trace.not_delegated
    assert (row.target, row.reasons) == ("aten.sin.default", ["the NPU has no such unit"])


def test_its_traits_and_meta_keys_explain_what_its_passes_change(trace):
    assert trace.find("HardenTanh")._data.traits == ("changes_values",)
    assert [found for found in trace.findings if found.severity == "error"] == []
    checks = {row.step.name: row for row in trace.checks if row.kind == "values"}
    assert checks["FuseRelu"].outcome == "same"
    assert "meta['toy_gain']" in checks["FoldGain"].detail


def test_its_quant_args_and_its_blob_are_read(trace):
    step = trace.find("ChooseScales")
    (args,) = step.after["aten_sub_tensor"].quant
    assert (args.dtype, args.scale, args.zero_point) == ("i8", 0.5, 3)
    assert [list(change.fields) for change in step.diff.changed] == [["quant"], ["quant"]]
    assert trace.figures[0].scratch_bytes == 4096


def test_its_device_counts_ticks(trace):
    recording = trace._analysis.recording
    (pte,) = recording.ptes
    assert counts_ticks(recording, pte)
    assert not counts_ticks(replace(recording, backends=()), pte)


def test_its_rule_blames_its_pass(trace):
    (found,) = [found for found in trace.findings if found.rule == "small_gain"]
    assert (found.severity, found.step.name) == ("warning", "FoldGain")
    assert found.nodes == ["aten_sub_tensor_1"]
    assert found.message.endswith("at aten_sub_tensor_1. The NPU saturates at a gain of 8.")
    assert found.advice.startswith("Scale the weights instead. graphscope has not tried this")
    assert "broke small_gain" in str(trace.summary)


def test_a_process_without_the_package_reads_the_same(files):
    printed = run("-m", "tests.plugins.readings", files / "whole.gscope", files / "shared.gscope")
    whole, shared = json.loads(printed)
    assert [whole, shared] == json.loads((files / "readings.json").read_text())
    assert shared["quant"] == whole["quant"]
    assert "The NPU saturates at a gain of 8." in str(shared["findings"])


def test_check_lists_a_saved_finding_once(site, files, capsys):
    with on_the_path(site):
        assert main(["check", str(files / "whole.gscope")]) == 0
    assert capsys.readouterr().out.count("warning: small_gain at step") == 1


def test_a_pte_is_read_with_the_package(site, files):
    assert gs.load(files / "toy.pte").figures[0].scratch_bytes is None
    with on_the_path(site):
        assert gs.load(files / "toy.pte").figures[0].scratch_bytes == 4096


@pytest.mark.gaps
def test_a_crashed_run_keeps_the_record_and_says_that_the_rules_are_missing(site, files):
    absent = gs.load(files / "journal.gscope")
    assert absent.find("ChooseScales").after["aten_sub_tensor"].quant[0].zero_point == 3
    assert absent.gaps == ["the package toy-npu is absent, so its rules were not applied"]
    with on_the_path(site):
        present = gs.load(files / "journal.gscope")
        assert "small_gain" in [found.rule for found in present.findings]
        assert present.gaps == []


@pytest.fixture
def unregistered(site, tmp_path):
    """The backend's code, without its entry points."""
    shutil.copytree(site / "toy_npu", tmp_path / "toy_npu")
    return tmp_path


@pytest.mark.parametrize(
    ("field", "reason"),
    [
        ("logs_refusals_in=[module]", "left out: the NPU has no such unit"),
        ("keeps_refusals_at={module: gs.ReasonTable('refused')}", "the NPU has no such unit"),
    ],
)
def test_a_reason_may_be_logged_or_kept(field, reason, unregistered, capsys):
    code = f"module = 'toy_npu.partitioner'\nB = gs.Backend({field})"
    with on_the_path(write_package(unregistered, "other-npu", code, ["B"])), gs.record() as trace:
        lower()
    assert [row.reasons for row in trace.not_delegated] == [[reason]]
    assert "left out" not in capsys.readouterr().err


@pytest.mark.gaps
def test_a_function_of_the_record_that_exits_is_a_gap(unregistered):
    code = (
        "table = gs.ReasonTable('refused', lambda table, node: sys.exit(node.name))\n"
        "B = gs.Backend(ids='ToyBackend', read_blob=lambda blob: sys.exit('no blob'),\n"
        "    keeps_refusals_at={'toy_npu.partitioner': [table]})"
    )
    with on_the_path(write_package(unregistered, "bad-npu", code, ["B"])):
        with pytest.warns(RuntimeWarning, match="bad-npu"), gs.record() as trace:
            (unregistered / "toy.pte").write_bytes(lower().buffer)
        opened = gs.load(unregistered / "toy.pte")
    refusal, blob = trace.gaps
    assert refusal.startswith("reading a refusal of the package bad-npu failed: SystemExit")
    assert blob == "read_blob of the package bad-npu failed: SystemExit: no blob"
    assert blob in opened.gaps
    (figures,) = trace.figures
    assert (figures.bytes, figures.scratch_bytes) == (opened.figures[0].bytes, None)


def test_the_manual_shows_this_package():
    page = (ROOT / "docs" / "backends.md").read_text(encoding="utf-8")
    for block in (PACKAGE / "toy_npu" / "scope.py").read_text().split("\n\n")[1:]:
        assert block.strip() in page
