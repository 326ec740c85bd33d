"""The calls beyond the example: other sizes, calls in a row, `data=` and the calibration."""

import os
import re

import pytest
import torch
from torch import nn
from torch.export import Dim, export
from torch.fx.passes.infra.pass_manager import PassManager
from torch.utils.data import DataLoader, TensorDataset
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import graphscope as gs
from graphscope.verify.calls.calls import Calls
from tests.cases import ends, lowerings
from tests.cases.missed import Binary, Unary
from tests.verify.stories import (
    Total,
    among_right_passes,
    as_pass,
    aten,
    calling,
    checks,
    drop,
    faults,
    notes,
)

X = ends.random(2, 4)
ROWS = ({0: Dim("rows", max=9)},)


@pytest.fixture
def calls_of(monkeypatch):
    """Gives the calls that an export is checked on."""
    kept = []
    without = Calls.without

    def keeping(calls, refused):
        kept.append(without(calls, refused))
        return kept[-1]

    def calls_of(model, *args, shapes=None):
        with gs.record(verify=True):
            export(model, args, dynamic_shapes=shapes)
        return [call.args for call in kept[-1].others]

    monkeypatch.setattr(Calls, "without", keeping)
    return calls_of


def lengths(calls):
    return [tuple(len(tensor) for tensor in args) for args in calls]


def test_both_ends_of_a_range_and_a_size_between(calls_of):
    shapes = ({0: Dim("rows", min=3, max=20)},)
    assert lengths(calls_of(nn.ReLU(), torch.ones(8), shapes=shapes)) == [(3,), (20,), (11,)]


@pytest.mark.parametrize("most", [None, 2**40])
def test_a_range_without_an_end_in_reach_goes_to_twice_the_example(calls_of, most):
    shapes = ({0: Dim("rows", max=most)},)
    assert lengths(calls_of(nn.ReLU(), torch.ones(8), shapes=shapes)) == [(1,), (17,), (9,)]


def test_derived_sizes_move_together(calls_of):
    half = Dim("half", min=2, max=6)
    model = Binary(lambda x, y: x[::2] + y[1:])
    calls = calls_of(model, torch.ones(6), torch.ones(4), shapes=({0: 2 * half}, {0: half + 1}))
    assert lengths(calls) == [(4, 3), (12, 7), (8, 5)]


def test_sizes_keep_to_the_guards(calls_of):
    model, shapes = Unary(lambda x: x.view(-1, 4).sum(0)), ({0: Dim.AUTO(min=5, max=18)},)
    assert lengths(calls_of(model, torch.ones(12), shapes=shapes)) == [(8,), (16,)]


def test_tokens_stay_in_the_vocabulary(calls_of):
    calls = calls_of(nn.Embedding(4, 2), torch.tensor([1, 2, 3]), shapes=({0: Dim("n", max=5)},))
    assert [tokens.tolist() for (tokens,) in calls] == [[1], [1, 2, 3, 1, 2], [1, 2, 3, 1]]


def test_a_prefill_is_followed_by_steps_at_the_next_positions(calls_of):
    length = Dim("length", max=4)
    shapes = ({0: length}, {0: length})
    calls = calls_of(ends.Cache(0.0), torch.arange(2), torch.ones(2, 3), shapes=shapes)
    assert [rows.tolist() for rows, _ in calls] == [[2], [3], [0], [0, 1, 2, 3], [0, 1, 2]]


def with_passes(program, wrong):
    PassManager(among_right_passes(wrong, 2))(program.module())


def test_a_pass_that_takes_a_size_for_a_constant():
    def divide_by_two(module):
        mean = calling(module, "aten.mean")
        mean.target = aten.sum.dim_IntList
        with module.graph.inserting_after(mean):
            half = module.graph.call_function(aten.div.Tensor, (mean, 2))
        half.meta["val"] = mean.meta["val"]
        mean.replace_all_uses_with(half, lambda user: user is not half)

    with gs.record(verify=True) as trace:
        model = Unary(lambda x: x.sin().mean(0).cos())
        with_passes(export(model, (X,), dynamic_shapes=ROWS), divide_by_two)

    assert faults(trace) == [("wrong", "div_tensor")]
    assert "on x of size [1, 4]" in trace.findings[0].message


def test_a_pass_whose_graph_runs_only_at_the_size_of_the_example():
    def fix_the_shape(module):
        view = calling(module, "aten.view")
        view.args = (view.args[0], [8])

    with gs.record(verify=True) as trace:
        model = Unary(lambda x: x.view(-1).cos())
        with_passes(export(model, (X,), dynamic_shapes=ROWS), fix_the_shape)

    assert faults(trace) == [("wrong", "view")]


def test_a_pass_that_is_wrong_from_the_second_call_on():
    def forget_the_past(module):
        add = calling(module, "aten.add_")
        add.target = aten.copy_.default

    with gs.record(verify=True) as trace:
        with_passes(export(Total(), (X[0],)), forget_the_past)

    assert faults(trace) == [("wrong", "add_")]
    assert "on a second call" in trace.findings[0].message


def test_a_pass_that_is_wrong_only_on_the_users_data():
    def lower(**options):
        with gs.record(**options) as trace:
            program = export(Unary(lambda x: x.clamp(-9, 9).sin()), (X,))
            with_passes(program, lambda module: drop(calling(module, "aten.clamp")))
        return trace

    assert faults(lower(verify=True)) == []
    trace = lower(data=[(X,)] * 5 + [(X * 100,)])
    assert faults(trace) == [("wrong", "clamp")]
    assert "on batch 6 of data=" in trace.findings[0].message


def test_a_fault_across_passes_that_cannot_be_run_is_blamed_on_them():
    def hide(module):
        calling(module, "aten.sin").target = aten.numel.default

    def bring_back_wrong(module):
        calling(module, "aten.numel").target = aten.cos.default

    with gs.record(verify=True) as trace:
        module = export(Unary(lambda x: x.sin().t().exp()), (X,)).module()
        for edit in (hide, bring_back_wrong):
            with gs.step(edit.__name__, module):
                as_pass(edit)(module)

    assert faults(trace) == [("hide", "sin")]
    assert "Some step from hide to bring_back_wrong" in trace.findings[0].message


def test_each_batch_goes_where_it_fits_and_the_others_are_told():
    data = [(X,), (torch.tensor([1]),), (torch.ones(3),), (torch.tensor([7]),)]
    with gs.record(data=data) as trace:
        export(nn.Linear(4, 2), (X + 1,))
        export(nn.Embedding(4, 2), (torch.tensor([0]),))

    assert [check.inputs for _, check in checks(trace, "eager") if not check.cause] == [
        "the example and 2 other calls"
    ] * 2
    assert notes(trace) == [
        "The steps were not checked on batch 3 of data=: no exported method takes (float32[3]); "
        "batch 4 of data=: the eager model raises IndexError."
    ]


def test_inputs_that_fail_the_programs_guard_are_told():
    with gs.record(verify=(ends.random(1, 5),)) as trace:
        ends.export_lengths()

    (note,) = notes(trace)
    assert "it fails the program's guard (wave.shape[1] % 2) == 0" in note


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (X, "got Tensor"),
        (3, "got int"),
        ([], "got no batch at all"),
        ([(X,), X], "batch 2 is a Tensor"),
        ([("text",)], "batch 1 has no tensor in it"),
        ([(X.to("meta"),)], "in batch 1, an input is a fake or meta tensor"),
    ],
)
def test_bad_data_is_refused(data, said):
    with pytest.raises(gs.GraphscopeError, match=said), gs.record(data=data):
        pass


def test_an_endless_iterator_is_read_only_so_far_and_that_is_said():
    batches = iter(lambda: (X,), None)
    with pytest.warns(RuntimeWarning, match="is an iterator"), gs.record(data=batches) as trace:
        export(nn.ReLU(), (X,))

    assert "only the first 32 batches" in notes(trace)[0]


def test_a_data_loader_leaves_the_users_generator_alone():
    loader = DataLoader(TensorDataset(ends.random(4, 4)), batch_size=2, shuffle=True)
    state = torch.get_rng_state()
    with gs.record(data=loader) as trace:
        export(nn.ReLU(), (X,))

    assert torch.equal(torch.get_rng_state(), state)
    assert checks(trace, "eager")[0][1].inputs == "the example and 3 other calls"


def test_a_few_calibration_batches_are_kept_and_no_hook_is_left():
    with gs.record(verify=True) as trace:
        module = export(Unary(nn.Linear(4, 2)), (X,)).module()
        observed = prepare_pt2e(module, lowerings._xnnpack_quantizer())
        for step in range(6):
            observed(X + step)
        assert not nn.modules.module._has_any_global_hook()
        export(convert_pt2e(observed), (X,)).run_decompositions()

    assert dict(checks(trace))["run_decompositions"].inputs == "the example and 4 other calls"


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(9, 4).requires_grad_(False)
        self.register_buffer("hidden", torch.zeros(1, 4))

    def forward(self, token):
        return self.hidden.add_(self.table(token).sum(0)) * (token.clamp(max=5) + 1).sum()


def tokens(*ids):
    return [(torch.tensor([token]),) for token in ids]


@pytest.mark.parametrize(("ids", "bad", "shows"), [((1, 8, 3, 20, 2), 4, 2), ((20, 1, 8), 1, 3)])
def test_one_bad_batch_leaves_the_others_in_their_row(ids, bad, shows):
    with gs.record(data=tokens(*ids)) as trace:
        program = export(Tokens(), (torch.tensor([0]),))
        with_passes(program, lambda module: drop(calling(module, "aten.clamp")))

    assert faults(trace) == [("wrong", "clamp")]
    assert f"on batch {shows} of data=" in trace.findings[-1].message
    assert notes(trace) == [
        f"The steps were not checked on batch {bad} of data=: the eager model raises IndexError."
    ]


def test_so_it_does_through_a_second_export_and_in_the_runtime():
    with gs.record(data=tokens(1, 20, 8, 2)) as trace:
        module = export(Tokens(), (torch.tensor([0]),)).module()
        ends.lower(export(module, (torch.tensor([0]),)), ["hidden"])

    ((_, final),) = checks(trace, "final")
    assert (final.outcome, final.inputs) == ("same", "the example and 5 other calls")
    assert notes(trace) == [
        "The steps were not checked on batch 2 of data=: the eager model raises IndexError."
    ]


def test_a_batch_that_ends_the_models_process_is_left_out_alone():
    def fragile(x):
        if not torch.compiler.is_exporting() and x.max() > 50:
            os._exit(1)
        return x.sin()

    with gs.record(data=[(X + 1,), (X + 100,), (X + 2,)]) as trace:
        export(Unary(fragile), (X,))

    assert checks(trace, "eager")[0][1].inputs == "the example and 3 other calls"
    (note,) = notes(trace)
    assert re.findall(r"batch \d", note) == ["batch 2"]


@pytest.mark.parametrize(
    ("example", "later"),
    [([8], [[7], [6]]), ([4], [[5], [6]]), ([3, 8, 1], [[2, 7, 8], [8, 6, 7]])],
)
def test_later_calls_have_other_tokens_of_the_vocabulary(calls_of, example, later):
    assert [ids.tolist() for (ids,) in calls_of(Tokens(), torch.tensor(example))] == later
