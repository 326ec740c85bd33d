"""Which groups must stay in float? The search runs on the converted graph, with no lowering."""

import copy

import pytest
import torch
from executorch.backends.arm import quantizer as arm
from executorch.backends.arm.tosa import TosaSpecification
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from torch import nn
from torch.export import export
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from graphscope.capture.snapshot.reader import snapshot
from graphscope.execute.copies import Copies
from graphscope.execute.freeze import freeze
from graphscope.execute.inputs import Inputs
from graphscope.model import Layer
from graphscope.verify.accuracy.by_own_sqnr import by_own_sqnr
from graphscope.verify.accuracy.float_search import FloatSearch
from graphscope.verify.accuracy.groups import converted_groups
from graphscope.verify.accuracy.trials import Trials
from tests.cases.fixes import Encoder
from tests.cases.questions import sqnr

pytestmark = pytest.mark.slow


def int8(**options):
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, **options)
    return xnnpack.XNNPACKQuantizer().set_global(config)


def converted(model, data, quantizer):
    module = export(copy.deepcopy(model).eval(), data[0]).module(check_guards=False)
    prepared = prepare_pt2e(module, quantizer)
    for batch in data:
        prepared(*batch)
    return convert_pt2e(prepared, fold_quantize=False)


def trials_of(module, data):
    graph = freeze(module.graph, module, (), Copies())
    return Trials(converted_groups(graph, snapshot(module)), [Inputs(batch, {}) for batch in data])


def batches(count=3):
    return [(torch.randn(16, 32),) for _ in range(count)]


def searched(trials, target, **options):
    search = FloatSearch(trials, **options)
    list(search.points(target))
    return search.best(target)


def names(point):
    return [group.nodes[0] for group in point.in_float]


def named(trials, *nodes):
    return [group for group in trials.groups if group.nodes[0] in nodes]


@pytest.fixture(scope="module")
def stream():
    """Blocks 0 and 3 carry an outlier through `down` and the add."""
    torch.manual_seed(0)
    model, data = Encoder(4, {0: 7, 3: 19}).eval().requires_grad_(False), batches()
    return model, data, converted(model, data, int8())


@pytest.fixture
def trials(stream):
    _, data, module = stream
    return trials_of(module, data)


RIGHT = ["linear_1", "add", "linear_7", "add_3"]


def test_two_outliers_that_hide_each_other_are_both_found(trials):
    search = FloatSearch(trials)
    first, *_ = search.points(25)
    assert (first.in_float, round(first.score)) == ((), 6)
    assert names(search.best(25)) == RIGHT
    assert search.count < 25


@pytest.mark.parametrize("nodes", [RIGHT, ["linear_1", "linear_7"], ["add", "linear_2"]])
def test_a_trial_gives_what_the_quantizer_does_without_those_ops(stream, trials, nodes):
    model, data, _ = stream
    quantizer = int8().set_filter_function(lambda node: node.name not in nodes)
    real = converted(model, data, quantizer)
    exact, actual = (torch.cat([run(*batch) for batch in data]) for run in (model, real))
    assert trials.sqnr(named(trials, *nodes)) == pytest.approx(sqnr(exact, actual), abs=0.01)


def test_a_higher_target_goes_on_from_what_is_known(trials):
    search = FloatSearch(trials)
    list(search.points(25))
    more = list(search.points(38))
    assert all(len(point.in_float) > 4 for point in more)
    assert search.best(38).score >= 38
    assert names(search.best(25)) == RIGHT


def test_a_target_that_is_out_of_reach_does_not_put_every_weight_in_float(trials):
    best = searched(trials, 140)
    assert best.score < 140
    assert sum(group.weights > 0 for group in best.in_float) == 7


def test_a_target_that_is_already_met_takes_one_trial(trials):
    search = FloatSearch(trials)
    assert [point.in_float for point in search.points(3)] == [()]
    assert search.count == 1


def test_the_users_metric_decides_when_to_stop(stream, trials):
    model, data, _ = stream

    def cosine(quantized):
        (actual,) = quantized(Inputs(data[0], {}))
        return float(torch.cosine_similarity(model(*data[0]), actual).min())

    assert names(searched(trials, 0.99, metric=cosine)) == RIGHT


def test_a_metric_that_the_float_model_misses_too_ends_at_the_float_models_score(stream, trials):
    model, data, _ = stream

    def is_close(quantized):
        return float(sqnr(model(*data[0]), *quantized(Inputs(data[0], {}))) > 25)

    best = searched(trials, 2, metric=is_close)
    assert (names(best), best.score) == (RIGHT, 1)


def test_an_interrupt_leaves_the_best_so_far(trials):
    def interrupt():
        if search.count == 5:
            raise KeyboardInterrupt

    search = FloatSearch(trials, on_trial=interrupt)
    with pytest.raises(KeyboardInterrupt):
        list(search.points(25))
    assert search.best(25).in_float == ()


def test_an_order_that_has_an_outlier_last_needs_every_group(trials):
    layers = [Layer(group.nodes, 0, own) for own, group in enumerate(trials.groups)]
    assert len(by_own_sqnr(trials, layers, 25).in_float) == 12


def test_with_arm_the_ops_of_the_norm_that_carry_the_outlier_go_too():
    torch.manual_seed(0)
    quantizer = arm.TOSAQuantizer(TosaSpecification.create_from_string("TOSA-1.0+INT"))
    quantizer.set_global(arm.get_symmetric_quantization_config())
    data = batches(1)
    best = searched(trials_of(converted(Encoder(1, {0: 7}), data, quantizer), data), 22)
    weighted = [group.nodes for group in best.in_float if group.weights]
    assert weighted == [("linear_1", "dropout")]
    assert {"add", "sub", "mul"} <= {name.partition("_")[0] for name in names(best)}
    assert best.score >= 22


class InPlace(nn.Module):
    """It writes to its activations, through a view too."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(32, 32) for _ in range(5))

    def forward(self, x):
        for layer in self.layers:
            y = layer(x)
            y[:, :8].mul_(2)
            x = y.add_(x)
        return x


@pytest.mark.parametrize("options", [{}, {"is_dynamic": True}], ids=["static", "dynamic"])
def test_a_trial_that_starts_late_gives_what_a_whole_run_does(options):
    torch.manual_seed(0)
    data = batches(1)
    module = converted(InPlace(), data, int8(**options))
    late, whole = trials_of(module, data), trials_of(module, data)
    alone = [late.sqnr_alone([group], [0]) for group in late.groups]
    assert alone == [whole.sqnr(set(whole.groups) - {group}) for group in whole.groups]
    assert max(alone) < 80


def test_outputs_that_are_no_floats_are_searched_by_the_metric_alone():
    class Classifier(Encoder):
        def forward(self, x):
            return super().forward(x).argmax(-1)

    torch.manual_seed(0)
    model, data = Classifier(2, {1: 7}).eval(), [(torch.randn(256, 32),)]

    def agreement(quantized):
        (labels,) = quantized(Inputs(data[0], {}))
        return float((labels == model(*data[0])).float().mean())

    best = searched(trials_of(converted(model, data, int8()), data), 0.9, metric=agreement)
    assert names(best) == ["linear_3", "add_1"]


def test_a_buffer_that_is_written_is_carried_from_batch_to_batch():
    class Remembering(Encoder):
        def __init__(self):
            super().__init__(2, {1: 7})
            self.register_buffer("last", torch.zeros(16, 32))

        def forward(self, x):
            mixed = torch.maximum(x, self.last)
            self.last.copy_(x)
            return super().forward(mixed)

    torch.manual_seed(0)
    model, data = Remembering().eval().requires_grad_(False), batches(2)
    module = converted(model, data, int8())
    module.last.zero_()
    first = Inputs(data[0], {})
    groups = converted_groups(freeze(module.graph, module, (), Copies()), snapshot(module))
    trials = Trials(groups, [first, Inputs(data[1], {}, previous=first)])
    assert names(searched(trials, 25)) == ["linear_3", "add_1"]
    exact, actual = (torch.cat([run(*batch) for batch in data]) for run in (model, module))
    assert trials.sqnr(()) == pytest.approx(sqnr(exact, actual), abs=0.01)
