"""What each kind of pass returns if it leaves the graph as it is. A skipped pass returns this."""

import copy
import inspect
from typing import Any

from torch import fx
from torch.fx.passes.infra.pass_base import PassResult

from graphscope.capture.hooks.hook import HookedCall


def nothing(call: HookedCall) -> None:
    return None


def no_matches(call: HookedCall) -> list[Any]:
    return []


def zero_matches(call: HookedCall) -> int:
    return 0


def same_graph(call: HookedCall) -> Any:
    return call.find_target()


def pass_result(call: HookedCall) -> PassResult:
    return PassResult(call.find_target(), False)


def program_result(call: HookedCall) -> Any:
    from executorch.exir.pass_base import ExportedProgramPassResult

    return ExportedProgramPassResult(call.find_target(), False)


def as_written(call: HookedCall) -> Any:
    """For a user's function that no pass manager calls: a PassResult if it names that class."""
    function = call.function.original
    assert inspect.isfunction(function)
    mentioned = (*function.__code__.co_names, str(function.__annotations__.get("return")))
    if any("PassResult" in name for name in mentioned):
        return pass_result(call)
    return same_graph(call)


def module_and_signature(call: HookedCall) -> tuple[Any, Any]:
    program = call.find_target()
    return program.graph_module, program.graph_signature


def copied_module(call: HookedCall) -> fx.GraphModule:
    """The caller of a Transformer may edit its result, and go on with the module that it gave."""
    module = call.instance.module
    return fx.GraphModule(module, copy.deepcopy(module.graph))


def module_and_all_inputs(call: HookedCall) -> tuple[Any, list[int]]:
    """Freezing says which inputs remain."""
    module = call["aot_autograd_gm"]
    return module, list(range(len(module.graph.find_nodes(op="placeholder"))))


def eager_function(call: HookedCall) -> Any:
    """A compiler that does nothing gives AOTAutograd the graph itself to call."""
    from torch._functorch._aot_autograd.utils import make_boxed_func

    return make_boxed_func(call.find_target().forward)
