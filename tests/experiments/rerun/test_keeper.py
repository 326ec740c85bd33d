"""What `keep=` holds on to, and what it says of the rest."""

import gc
import weakref

import pytest
import torch

import graphscope as gs
from tests.experiments.rerun.passes import Swap, errors, traced

X = torch.tensor([1.0, -2.0])


def swap_in(function, new=torch.cos):
    Swap(torch.sin, new)(traced(function))


def test_of_many_runs_those_at_fault_are_kept_and_the_rest_say_how_to_keep_them():
    def lower():
        for _ in range(20):
            swap_in(lambda x: torch.sin(x), new=torch.ops.aten.sin.default)
        swap_in(lambda x: torch.sin(x))
        with pytest.raises(TypeError):
            Swap(torch.sin, torch.cos).call(traced(lambda x: x), None)
        swap_in(lambda x: x + 1)

    with gs.record(verify=(X,), keep="Swap") as trace:
        lower()
    assert [step.index for step in trace.steps if step.kept] == [*range(14), 20, 21]
    assert trace.find("Swap").index in (20, 21)
    assert errors(trace.steps[20].rerun()) == [("values-changed", "Swap")]
    with pytest.raises(gs.GraphscopeError, match=r"such as steps 0, 1.*gs.record\(keep=17\)"):
        trace.steps[17].rerun()

    with gs.record(verify=(X,), keep=17) as trace:
        lower()
    assert [step.index for step in trace.steps if step.kept] == [17]


def test_a_step_that_was_not_kept_and_a_loaded_one_say_what_to_do(tmp_path):
    with gs.record() as plain:
        swap_in(lambda x: torch.sin(x))
    with pytest.raises(gs.GraphscopeError, match=r'was not kept; .*gs.record\(keep="Swap"\)'):
        plain.steps[0].live()

    with gs.record(verify=(X,), keep="Swap", save=tmp_path / "run.gscope") as trace:
        swap_in(lambda x: torch.sin(x))
    assert trace.steps[0].kept
    with pytest.raises(gs.GraphscopeError, match=r'a file holds no live graphs; .*keep="Swap"'):
        gs.load(tmp_path / "run.gscope").steps[0].rerun()


def test_without_inputs_a_pass_is_rerun_and_its_values_are_not_checked():
    with gs.record(keep="Swap") as trace:
        swap_in(lambda x: torch.sin(x))
    again = trace.steps[0].rerun()
    assert again.steps[0].changed
    assert [check.outcome for check in again.checks] == ["not checked"]
    assert trace.steps[0].live()[1] is None


def test_a_name_that_matches_nothing_warns_with_near_names():
    near = "keep= found no step named 'Swop'; did you mean 'Swap'"
    with pytest.warns(RuntimeWarning, match=near), gs.record(keep="Swop"):
        swap_in(lambda x: x)


@pytest.mark.parametrize("keep", [True, 1.5, "", -1, ["Swap", None]])
def test_what_is_no_name_is_refused(keep):
    with pytest.raises(gs.GraphscopeError, match="keep takes the names of steps"):
        gs.record(keep=keep)


def test_a_trace_holds_none_of_the_users_objects_and_one_copy_of_each_weight():
    model = torch.nn.Linear(2048, 2304)
    with gs.record(verify=(torch.ones(2048),), keep="Swap") as trace:
        module = traced(model)
        for _ in range(3):
            Swap(torch.sin, torch.cos)(module)
    held = [weakref.ref(module), weakref.ref(model.weight.untyped_storage())]
    size = model.weight.nbytes
    del module, model
    gc.collect()
    assert [reference() for reference in held] == [None, None]
    storages = (each for each in gc.get_objects() if type(each) is torch.UntypedStorage)
    assert sum(storage.nbytes() == size for storage in storages) == 1
    assert all(step.kept for step in trace.steps)
