"""The inspector on a node's values around a kept step."""

import pytest
import torch

import graphscope as gs
from tests.experiments.rerun.value_passes import append, aten, folded, kept
from tests.explorer.asking import ask, text

X = torch.tensor([-1.0, 2.0])


@pytest.fixture(scope="module")
def faulty():
    return folded()


def question(step, path):
    return {"step": step.index, "node": {"after": path, "before": path}}


def values(step, path):
    return ask(step, "values", **question(step, path))


def lead(panel):
    return [text(line) for line in panel["lead"]]


def test_it_names_the_channel_that_a_fold_got_wrong(faulty):
    panel = values(faulty.find("FoldBatchNorm"), "relu")
    (result,) = panel["results"]
    assert result["verdict"]["text"].startswith("Differs: SQNR ")
    assert text(dict(result["rows"])["channel"]).startswith("5 of dim 1\n100% of the error")
    assert dict(result["table"])["type"] == ["f32[1,16,22,22]"] * 2
    assert panel["notes"] == ["Run in PyTorch on the example."]


def test_a_node_that_absorbed_another_is_also_compared_with_that():
    step = folded(forgets_eps=False).find("FoldBatchNorm")
    against, verdict, _ = lead(values(step, "conv2d"))
    assert against == "Against batch_norm, whose place it took:"
    assert verdict.startswith("Same within rounding")
    removed = values(step, "batch_norm")
    assert lead(removed) == [
        "It was removed, and is compared with conv2d, which is read in its place."
    ]
    assert removed["results"][0]["verdict"]["text"].startswith("Same within rounding")


def test_a_side_that_cannot_run_says_why_beside_the_other():
    panel = values(kept(lambda x: x.relu() * 3, X, append("relu", aten.view.default, [5])), "mul")
    assert lead(panel)[0].startswith("No value after: view_default (aten.view.default) does not")
    assert panel["results"][0]["sides"] == ["before"]
    assert dict(panel["results"][0]["table"])["max"] == ["6"]


def test_a_branch_that_is_not_taken_says_so():
    def choose(x):
        return torch.cond(x.sum() > 0, lambda x: x.relu(), lambda x: x.abs(), (x,))

    step = kept(choose, X, lambda module: None)
    assert "do not take this branch" in values(step, "false_graph_0/abs_1")["notes"][0]
    assert values(step, "true_graph_0/relu")["notes"] == ["Run in PyTorch on the example."]


def test_a_saved_trace_has_no_values_and_says_what_to_keep(faulty, tmp_path):
    step = faulty.find("FoldBatchNorm")
    assert ask(faulty, "node", **question(step, "relu"))["values"] is True
    faulty.save(tmp_path / "run.gscope")
    loaded = gs.load(tmp_path / "run.gscope")
    hint = ask(loaded, "node", **question(step, "relu"))["values"]
    assert hint == 'To see its values, record with keep="FoldBatchNorm".'
    assert ask(loaded, "node", **question(loaded.find("export"), "relu"))["values"] is False
