"""`gs.skip` on plain FX: what callers get back, what the trace says, and what is refused."""

import asyncio
import contextlib
import operator
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import fx
from torch.fx.passes import pass_manager
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from torch.fx.passes.infra.pass_manager import PassManager, pass_result_wrapper

import graphscope as gs
from graphscope.capture.recorder import Recorder
from graphscope.explorer.step_graphs import StepGraphs
from graphscope.explorer.step_panel import StepPanels, banners
from tests.capture.small import Apply, ReluToTanh, retarget, traced

AS_TRACED = ["relu", "add"]


class AddToSub(PassBase):
    def call(self, module):
        return retarget(module, operator.add, torch.sub)


class NeedsTanh(PassBase):
    def call(self, module):
        if "tanh" not in ops(module):
            raise ValueError("there is no tanh")
        return PassResult(module, False)


class Renames(fx.Transformer):
    def call_function(self, target, args, kwargs):
        return super().call_function(torch.tanh if target is torch.relu else target, args, kwargs)


class CallablePass:
    def __call__(self, module):
        return retarget(module)


def gives_module(module):
    retarget(module)
    return module


def gives_result(module):
    retarget(module)
    return PassResult(module, True)


def ops(module):
    return [node.target.__name__ for node in module.graph.nodes if node.op == "call_function"]


def replaced(module):
    matches = fx.replace_pattern(module, lambda x: torch.relu(x), lambda x: torch.tanh(x))
    assert len(matches) == ops(module).count("tanh")
    return module


CALLERS = {
    "a call": ("ReluToTanh", lambda module: ReluToTanh()(module).graph_module),
    "call": ("ReluToTanh", lambda module: ReluToTanh().call(module).graph_module),
    "a function": ("retarget", lambda module: PassManager([retarget])(module).graph_module),
    "a wrapped function": (
        "gives_module",
        lambda module: PassManager([pass_result_wrapper(gives_module)])(module).graph_module,
    ),
    "the older manager": (
        "gives_module",
        lambda module: pass_manager.PassManager([gives_module])(module),
    ),
    "an object": ("CallablePass", lambda module: PassManager([CallablePass()])(module)[0]),
    "a transformer": ("Renames", lambda module: Renames(module).transform()),
    "a pattern": ("replace_pattern", replaced),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_each_caller_gets_its_kind_of_result_with_the_graph_as_it_was(caller):
    name, run = CALLERS[caller]
    with gs.skip(name):
        assert ops(run(traced())) == AS_TRACED
    with gs.record() as trace, gs.skip(name):
        assert ops(run(traced())) == AS_TRACED
    assert (trace.find(name).skipped, trace.find(name).changed) == (True, False)
    assert ops(run(traced())) == ["tanh", "add"]


def test_one_function_gives_each_of_its_callers_what_that_expects():
    with gs.skip("gives_module", "gives_result"):
        wrapped = PassManager([pass_result_wrapper(gives_module), gives_result])
        assert wrapped(traced()).modified is False
        assert ops(pass_manager.PassManager([gives_module])(traced())) == AS_TRACED
        assert ops(gives_module(traced())) == AS_TRACED
        assert ops(gives_result(traced()).graph_module) == AS_TRACED


def test_the_result_of_a_skipped_transformer_can_be_edited_apart_from_its_module():
    module = traced()
    with gs.skip("Renames"):
        ReluToTanh()(Renames(module).transform())
    assert ops(module) == AS_TRACED


def both(module):
    return ops(PassManager([ReluToTanh(), AddToSub()])(module).graph_module)


def test_nested_blocks_add_up_inside_a_recording_and_around_one():
    with gs.skip("ReluToTanh"):
        with gs.record() as trace:
            with gs.skip("AddToSub"):
                assert both(traced()) == AS_TRACED
            assert both(traced()) == ["relu", "sub"]
        assert both(traced()) == ["relu", "sub"]
    assert both(traced()) == ["tanh", "sub"]
    skipped = [step.name for step in trace.steps if step.skipped]
    assert skipped == ["ReluToTanh", "AddToSub", "ReluToTanh"]


def test_a_skipped_step_says_so_wherever_it_is_shown(tmp_path):
    with gs.record() as recorded, gs.skip("ReluToTanh"):
        both(traced())
    recorded.save(tmp_path / "run.gscope")
    for trace in (recorded, gs.load(tmp_path / "run.gscope")):
        assert [step.skipped for step in trace.steps] == [False, True, False]
        assert repr(trace.steps[1]) == "<Step 1 pass ReluToTanh: skipped>"
        assert "gs.skip left out ReluToTanh." in str(trace.summary)
        content = trace._content()
        graphs = StepGraphs(content.analysis, 1)
        assert StepPanels(content, graphs).panel(None)["subtitle"] == "skipped pass · step 1"
        assert "gs.skip left this pass out" in str(list(banners(content, graphs, None)))


def test_skipping_a_wrong_pass_clears_its_finding():
    def findings(block):
        with gs.record(verify=True) as trace, block:
            module = torch.export.export(Apply(torch.relu), (torch.linspace(-1, 1, 4),)).module()
            ReluToSine()(module)
        return [finding.rule for finding in trace.findings]

    class ReluToSine(PassBase):
        def call(self, module):
            return retarget(module, torch.ops.aten.relu.default, torch.ops.aten.sin.default)

    assert findings(contextlib.nullcontext()) == ["values-changed"]
    assert findings(gs.skip("ReluToSine")) == []


def test_what_a_check_runs_is_not_skipped():
    seen = []

    class RunsThePass:
        def opened(self, *_):
            seen.append(both(traced()))

        def closed(self, *_, **__):
            pass

        def finish(self, recording, interrupted):
            return []

    with gs.skip("ReluToTanh"), Recorder([RunsThePass()]):
        ReluToTanh()(traced())
    assert seen == [["tanh", "sub"]]


NOTE = "graphscope: gs.skip had skipped ReluToTanh, which may be the cause."


def test_an_exception_after_a_skip_says_what_was_skipped_and_is_not_masked():
    with pytest.raises(ValueError, match="no tanh") as raised, gs.skip("ReluToTanh", "Misspelt"):
        NeedsTanh()(ReluToTanh()(traced()).graph_module)
    assert raised.value.__notes__ == [NOTE]


def test_a_recording_tells_of_a_skip_whose_block_has_ended():
    module = traced()
    with pytest.raises(ValueError, match="no tanh") as raised, gs.record() as trace:
        with gs.skip("ReluToTanh"):
            ReluToTanh()(module)
        NeedsTanh()(module)
    assert raised.value.__notes__.count(NOTE) == 1
    (finding,) = trace.findings
    assert finding.message.endswith("gs.skip had skipped ReluToTanh before that.")


def test_a_name_that_matches_nothing_lists_near_names_and_keeps_the_trace():
    with pytest.raises(gs.GraphscopeError) as raised, gs.record() as trace, gs.skip("ReluToTan"):
        both(traced())
    assert (
        str(raised.value) == "gs.skip found no pass named 'ReluToTan'; did you mean 'ReluToTanh'?"
    )
    assert trace.find("ReluToTanh").changed
    with pytest.raises(gs.GraphscopeError, match="no pass ran inside"), gs.skip("ReluToTanh"):
        pass


@pytest.mark.parametrize("name", ["PassManager", "by hand"])
def test_a_stage_or_a_named_block_cannot_be_skipped(name):
    module = traced()
    refusal = f"cannot leave out '{name}', which ran as usual"
    with (
        pytest.raises(gs.GraphscopeError, match=refusal),
        gs.skip(name),
        gs.step("by hand", module),
    ):
        both(module)
    assert ops(module) == ["tanh", "sub"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ((), "needs the name of a pass"),
        (("",), "non-empty string, not ''"),
        (("AddToSub", 3), "non-empty string, not 3"),
        ((ReluToTanh(),), "pass its class, ReluToTanh"),
        ((["AddToSub", None],), "non-empty string, not None"),
    ],
)
def test_what_is_no_name_is_refused_at_once(names, message):
    with pytest.raises(gs.GraphscopeError, match=message):
        gs.skip(*names)


@pytest.mark.parametrize("names", [(ReluToTanh, AddToSub), ([ReluToTanh, "AddToSub"],)])
def test_classes_and_lists_stand_for_names(names):
    with gs.skip(*names):
        assert both(traced()) == AS_TRACED


def test_the_callee_of_a_row_names_one_of_two_passes_of_a_name():
    namesake = type("ReluToTanh", (AddToSub,), {"__module__": "other"})
    passes = [ReluToTanh(), namesake(), CallablePass(), gives_result]
    with gs.record() as trace:
        PassManager(passes)(traced())
    callees = [row.callee for row in trace.passes if row.callee != "other.ReluToTanh"]
    with gs.skip(callees):
        assert ops(PassManager(passes)(traced()).graph_module) == ["relu", "sub"]


def test_what_cannot_be_skipped_names_the_passes_inside_it_if_there_are_any():
    module = traced()
    with pytest.raises(gs.GraphscopeError) as raised, gs.skip("PassManager", "by hand"):
        PassManager([AddToSub()])(module)
        with gs.step("by hand", module):
            pass
    manager, block = str(raised.value).splitlines()
    assert manager.endswith("You can skip a pass that ran inside it: AddToSub.")
    assert block.endswith("No pass ran inside it either, so take that name out.")


def test_nothing_stays_patched():
    def state():
        functions = PassBase.__call__, ReluToTanh.call, retarget, fx.Node.__init__
        return [function.__code__ for function in functions], list(sys.meta_path)

    before = state()
    with contextlib.suppress(KeyboardInterrupt), gs.skip("retarget"):
        PassManager([retarget])(traced())
        assert state() != before
        raise KeyboardInterrupt
    assert state() == before


def test_another_thread_runs_the_pass():
    with gs.skip("ReluToTanh"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(both, traced()).result() == ["tanh", "sub"]
        assert both(traced()) == ["relu", "sub"]


def test_a_task_that_outlives_the_block_runs_the_pass():
    async def lower():
        return both(traced())

    async def main():
        with gs.skip("AddToSub"):
            with gs.skip("ReluToTanh"):
                both(traced())
                later = asyncio.create_task(lower())
            return await later

    assert asyncio.run(main()) == ["tanh", "add"]
