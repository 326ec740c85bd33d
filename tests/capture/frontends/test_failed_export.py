"""An export that raises, in a recording without `verify`."""

import traceback
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim, export

import graphscope as gs
from tests.cases import export_fixes, exports

BOTH = pytest.mark.parametrize("strict", [False, True], ids=["non-strict", "strict"])
X = torch.ones(3, 4)


def refused(model, args, shapes=None, strict=False, kwargs=None, **options):
    with gs.record(**options) as trace, pytest.raises(Exception):  # noqa: B017
        export(model, args, kwargs, dynamic_shapes=shapes, strict=strict)
    return trace


def refused_case(name, strict=None, **options):
    model, args, shapes, own_strict = exports.build(name)
    return refused(model, args, shapes, own_strict if strict is None else strict, **options)


def marked(cases, name):
    marks = cases.EXPECTED[name]
    return [f"{Path(cases.__file__).name}:{line}" for line in (*marks["needed"], *marks["made"])]


def codes(finding, file=__file__):
    """The text of each of its lines, which are in that file."""
    lines = Path(file).read_text().splitlines()
    return [lines[int(source.rpartition(":")[2]) - 1].strip() for source in finding.sources]


@pytest.mark.parametrize(
    ("name", "strict", "node"),
    [
        ("branch_on_padding", False, "any_1"),
        ("branch_on_padding", True, "is_padded"),
        ("item_as_size", False, "item"),
        ("item_as_size", True, "item"),
        ("filtered_boxes", False, "index"),
        ("filtered_boxes", True, "getitem_1"),
        ("loop_over_busy", False, "nonzero"),
        ("loop_over_busy", True, "busy"),
        ("len_fixes_batch", False, "input"),
        ("table_too_short", False, "slice_1"),
        ("table_too_short", True, "getitem_3"),
        ("no_fake_kernel", False, "smooth"),
        ("no_fake_kernel", True, "smooth_default"),
    ],
)
def test_the_finding_has_the_marked_lines_and_the_node(name, strict, node):
    (finding,) = refused_case(name, strict).findings
    assert (finding.rule, finding.severity, finding.step.name) == (
        "export-failed",
        "error",
        "export",
    )
    assert finding.sources == marked(exports, name)
    assert finding.step.after[finding.nodes[0]].name == node
    assert all(source in finding.message for source in finding.sources)
    assert finding.advice.endswith("graphscope has not tried this on your model.")


@pytest.mark.parametrize(("strict", "blocker"), [(False, 0), (True, 1)])
def test_numpy_is_in_the_way_only_without_strict(strict, blocker):
    (finding,) = refused_case("numpy_then_branch", strict).findings
    assert finding.sources == marked(exports, "numpy_then_branch")[blocker::2]


@pytest.mark.parametrize("name", exports.EXPECTED)
def test_a_control_has_no_finding(name):
    with gs.record() as trace:
        exports.CASES[f"{name}_control"]()
    assert trace.findings == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("count_is_positive", "It asks for `count > 0`."),
        ("listed_lengths", "It asks for `first < 0`."),
        ("int_fixes_batch", "fixes the Dim batch (dimension 0 of x) at 3, but it is declared"),
        ("needs_divisibility", "demands (length % 4) == 0, but the Dim length (dimension 0 of x)"),
        ("branch_on_size", "demands batch <= 8, but the Dim batch (dimension 0 of x) is declared"),
        ("two_dims_are_one", "a (dimension 0 of x) and the Dim b (dimension 0 of y) are declared"),
    ],
)
def test_it_speaks_in_the_models_own_names(name, words):
    model, args, shapes, _ = export_fixes.CASES[name]()
    (finding,) = refused(model, args, shapes).findings
    assert finding.sources == marked(export_fixes, name)
    assert words in finding.message


@BOTH
def test_an_example_of_size_one_is_blamed_on_the_input(strict):
    model, args, shapes, _ = export_fixes.example_of_one()
    (finding,) = refused(model, args, shapes, strict).findings
    assert (finding.nodes, finding.sources) == (["input"], [])
    assert "batch (dimension 0 of input) is declared dynamic, but is 1 in the" in finding.message


class Scaled(nn.Module):
    def forward(self, x):
        peak = x.abs().max().item()
        return x / peak if peak > 255.0 else x


class OneMore(nn.Module):
    def forward(self, x):
        positives = (x > 0).sum().item()
        count = positives + 1
        return x / count if count > 0 else x


@pytest.mark.parametrize(("model", "asked"), [(Scaled, "peak > 255.0"), (OneMore, "count > 0")])
def test_a_condition_reads_as_the_line_has_it(model, asked):
    assert f"It asks for `{asked}`." in refused(model(), (X,)).findings[0].message


class Added(nn.Module):
    def forward(self, a, b):
        return a + b


@BOTH
def test_a_static_input_of_the_same_size_is_named(strict):
    (finding,) = refused(Added(), (X, X + 1), ({0: Dim("n")}, None), strict).findings
    assert "a static input has that size too: b.shape[0]." in finding.message
    assert finding.nodes[1:] == ["a", "b"]
    assert finding.advice.startswith("If b.shape[0] goes with n, give it the same Dim.")


@BOTH
def test_an_example_outside_its_range_is_named(strict):
    shapes = (None, {0: Dim("n", min=4, max=8)})
    (finding,) = refused(Added(), (X, X + 1), shapes, strict).findings
    assert finding.message == (
        "export failed: the Dim n (dimension 0 of b) is declared from 4 to 8, "
        "but is 3 in the example."
    )


@BOTH
def test_a_recurrent_layer_has_advice_of_its_own(strict):
    (finding,) = refused(nn.LSTM(4, 4), (X,), ({0: Dim("length")},), strict).findings
    assert finding.advice.startswith("export follows a recurrent layer step by step")


class TwoSizes(nn.Module):
    def forward(self, x, *, batch):
        if x.shape[0] > 100:
            return x
        rows = len(batch["ids"])
        return x[:, :1].expand(-1, rows), torch.ones(8)[: x.shape[0]] + x[:, 0]


def test_each_size_has_its_line_and_a_guard_that_the_range_satisfies_has_none():
    shapes = {"x": {0: Dim("n", max=64)}, "batch": {"ids": {0: Dim.DYNAMIC}}}
    trace = refused(TwoSizes(), (X,), shapes, kwargs={"batch": {"ids": torch.ones(5)}})
    (finding,) = trace.findings
    assert [code[:10] for code in codes(finding)] == ["rows = len", "return x[:"]
    assert "fixes batch['ids'].shape[0] at 5" in finding.message
    assert "demands n <= 8" in finding.message


@BOTH
def test_the_graph_so_far_has_the_models_inputs_weights_and_modules(strict):
    graph = refused_case("branch_on_padding", strict).steps[0].after
    assert str(graph["ids"].type) == "i64[1,3]"
    assert graph["p_embed_weight"].constant.name == "embed.weight"
    assert graph["padding" if strict else "eq"].module == "finder"
    assert "embed.weight" in graph.to_svg()


def test_a_node_that_a_plain_function_made_has_that_functions_line():
    graph = refused_case("filtered_boxes", strict=False).steps[0].after
    assert graph["index"].source == marked(exports, "filtered_boxes")[1]


class Picky(nn.Module):
    def forward(self, x):
        hidden = x.relu()
        raise ValueError(f"{hidden.dim()} dimensions are too few")


@BOTH
def test_the_models_own_exception_is_quoted_with_its_line(strict):
    (finding,) = refused(Picky(), (X,), strict=strict).findings
    assert "2 dimensions are too few" in finding.message
    assert codes(finding) == ['raise ValueError(f"{hidden.dim()} dimensions are too few")']
    assert len(finding.step.after.nodes) == 2


@BOTH
def test_a_layer_of_the_wrong_width_is_named(strict):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(5, 4))
    (finding,) = refused(model, (X,), strict=strict).findings
    assert finding.step.after[finding.nodes[0]].module == "1"
    assert finding.sources[0].startswith("linear.py:")


class Unchanged(nn.Module):
    def forward(self, x):
        clipped = x.clamp(0, 1)
        return x if torch.equal(x, clipped) else clipped


class ToArray(nn.Module):
    def forward(self, x):
        clipped = x.clamp(0, 1)
        return torch.tensor(np.asarray(clipped).sum())


class AnyLarge(nn.Module):
    def forward(self, x):
        clipped = x.clamp(0, 1)
        return x if (clipped < x).any() else clipped


@pytest.mark.parametrize(
    ("model", "strict"),
    [(Unchanged, False), (Unchanged, True), (ToArray, False), (AnyLarge, False), (AnyLarge, True)],
)
def test_a_value_is_followed_to_an_earlier_line(model, strict):
    (finding,) = refused(model(), (X,), strict=strict).findings
    needed, made = codes(finding)
    assert needed.startswith("return")
    assert made == "clipped = x.clamp(0, 1)"


def test_a_graph_that_is_exported_again_still_has_the_models_line():
    class Shifted(nn.Module):
        def forward(self, x):
            return x + torch.ones(3, 4)

    module = export(Shifted(), (X,)).module(check_guards=False)
    (finding,) = refused(module, (X,), ({0: Dim("n")},)).findings
    assert codes(finding) == ["return x + torch.ones(3, 4)"]


@pytest.mark.slow
def test_a_value_that_a_library_made_has_that_librarys_lines():
    from transformers import MixtralConfig, MixtralModel

    config = MixtralConfig(
        vocab_size=8, hidden_size=8, intermediate_size=8, num_hidden_layers=1,
        num_attention_heads=2, num_key_value_heads=2, num_local_experts=3, use_cache=False,
        experts_implementation="eager",
    )  # fmt: skip
    (finding,) = refused(MixtralModel(config).eval(), (torch.tensor([[1, 2, 3]]),)).findings
    assert [source.partition(":")[0] for source in finding.sources] == ["modeling_mixtral.py"] * 2
    assert "needs the size of nonzero" in finding.message
    assert "(in module layers.0.mlp" in finding.message


@pytest.mark.parametrize(
    ("args", "shapes"), [([X], None), ((X, X), None), ((X,), {"y": None})], ids=["list", "two", "y"]
)
def test_a_call_that_export_refuses_at_once_has_torchs_words(args, shapes):
    trace = refused(Picky(), args, shapes)
    (finding,) = trace.findings
    assert finding.message.startswith("export raised ")
    assert trace.steps[0].after is None


def test_a_second_try_in_an_except_block_is_not_blamed_on_the_first():
    with gs.record() as trace, suppress(ValueError):
        try:
            export(AnyLarge(), (X,))
        except RuntimeError:
            export(Picky(), (X,))
    assert trace.steps[1].error.cause is None
    assert "raised ValueError: 2 dimensions are too few" in trace.findings[1].message


@pytest.mark.parametrize(
    ("name", "strict"),
    [("item_as_size", False), ("item_as_size", True), ("len_fixes_batch", False)],
)
def test_the_exception_reads_as_it_does_without_a_recording(name, strict):
    def raised():
        model, args, shapes, _ = exports.build(name)
        with pytest.raises(Exception) as caught:
            export(model, args, dynamic_shapes=shapes, strict=strict)
        frames = traceback.extract_tb(caught.value.__traceback__)
        return caught.type, str(caught.value), frames[-1].name

    plain = raised()
    with gs.record():
        assert raised() == plain


def test_a_saved_trace_reads_the_same_and_without_source_has_no_code(tmp_path):
    model, args, shapes, _ = export_fixes.count_is_positive()
    trace = refused(model, args, shapes, verify=True)
    trace.save(tmp_path / "whole.gscope")
    trace.save(tmp_path / "bare.gscope", source=False)
    (finding,), (loaded,) = trace.findings, gs.load(tmp_path / "whole.gscope").findings
    for field in ("message", "sources", "nodes", "advice", "key"):
        assert getattr(loaded, field) == getattr(finding, field)

    (bare,) = gs.load(tmp_path / "bare.gscope").findings
    assert (bare.rule, bare.nodes, bare.sources) == ("export-failed", ["item"], [])
    assert bare.message == (
        "export failed: a line of the model needs the value of item, "
        "which is known only when the model runs."
    )
    assert bare.advice.startswith("Put a `torch._check` of its condition before that line.")
    gs.load(tmp_path / "bare.gscope").to_html(tmp_path / "bare.html")
    with zipfile.ZipFile(tmp_path / "bare.gscope") as archive:
        stored = b"".join(map(archive.read, archive.namelist())).decode()
    assert "export_fixes.py" not in stored
    assert "count >" not in stored


def test_without_source_the_advice_keeps_its_dims(tmp_path):
    refused_case("table_too_short", verify=True).save(tmp_path / "bare.gscope", source=False)
    (bare,) = gs.load(tmp_path / "bare.gscope").findings
    assert "demands length <= 16" in bare.message
    assert bare.advice.startswith("Export with `dynamic_shapes=({1: Dim('length', max=16)},)`.")
