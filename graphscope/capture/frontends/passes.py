"""Records stages, passes and pass managers, and tells `gs.skip` which calls are passes."""

import functools
import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx.passes.infra.pass_base import PassBase
from torch.fx.passes.infra.pass_manager import pass_result_wrapper

from graphscope.capture.frontends import unchanged
from graphscope.capture.frontends.rounds import imply_preprocess
from graphscope.capture.hooks.hook import (
    FindRole,
    Hook,
    HookedCall,
    Pass,
    Role,
    Runner,
    Unchanged,
    import_path,
)
from graphscope.capture.hooks.install import follow, follow_method
from graphscope.capture.snapshot.targets import LiveGraph, live_graph_of, target_of
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.requests import HIDE, CallRequest, Request
from graphscope.capture.steps.tree import StepTree
from graphscope.model.traits import ADAPTS_PASS
from graphscope.plugins.pass_traits import declared_traits

_RESULT_WRAPPER = pass_result_wrapper(lambda module: None).__code__


def functions(
    module: str, *names: str, skipped: Unchanged | None, traits: tuple[str, ...] = ()
) -> list[Hook]:
    """The rows for functions that are passes. `skipped` gives their result, if they can be."""
    role = None if skipped is None else function_role(skipped)
    return [Hook(module, name, begin_function, traits, role=role) for name in names]


def methods(module: str, *paths: str) -> list[Hook]:
    """The rows for the methods through which an object that is a pass may be called."""
    return [Hook(module, path, begin_pass, whole_object=True, role=_object_role) for path in paths]


def begin_stage(tree: StepTree, call: HookedCall) -> Request:
    return call.step(call.name, "stage")


def begin_helper(tree: StepTree, call: HookedCall) -> Request:
    """For a function that only traces a pattern."""
    return HIDE


def begin_function(tree: StepTree, call: HookedCall) -> Request | None:
    weights = _program_among(call.values)
    traits = (*call.traits, *declared_traits(call.function.original))
    return request_pass(tree, call, call.name, call.find_target(), weights=weights, traits=traits)


def begin_pass(tree: StepTree, call: HookedCall) -> Request | None:
    """For a pass that is an object."""
    pass_class = type(call.instance)
    fields = _fields_of(call.instance)
    traits = (*call.traits, *declared_traits(pass_class))
    if ADAPTS_PASS in traits:
        _follow_passes(fields)
        return _lend_program(call)
    return request_pass(
        tree,
        call,
        pass_class.__name__,
        call.find_target(),
        traits=traits,
        callee=import_path(pass_class),
        weights=_program_among((*call.values, *fields)),
    )


def _fields_of(pass_: Any) -> list[Any]:
    return list(getattr(pass_, "__dict__", {}).values())


def begin_transformer(tree: StepTree, call: HookedCall) -> Request | None:
    transformer = call.instance
    name = type(transformer).__name__
    traits = tuple(declared_traits(type(transformer)))
    callee = import_path(transformer)
    return request_pass(tree, call, name, transformer.module, callee=callee, traits=traits)


def request_pass(
    tree: StepTree, call: HookedCall, name: str, target: Any, **fields: Any
) -> Request | None:
    """A pass that is given no graph is no step."""
    if target is None:
        return None
    imply_preprocess(tree, target)
    return call.step(name, "pass", target=target, **fields)


def begin_pass_manager(tree: StepTree, call: HookedCall) -> Request:
    """A pass manager is a step only where nothing else would hold its passes together."""
    manager = call.instance
    target = call.find_target()
    passes = getattr(manager, "passes", ())
    _follow_passes(passes)
    # Backends wrap each single pass in a manager of its own, to update the program's signature.
    wraps_one_pass = len(passes) == 1 and isinstance(target, ExportedProgram)
    if target is None or tree.calls.innermost is not None or wraps_one_pass:
        imply_preprocess(tree, target)
        return replace(_lend_program(call), handler=_ManagerCall(tree, len(tree.draft.steps)))
    return call.step(type(manager).__name__, "stage", callee=import_path(manager))


@dataclass(eq=False)
class _ManagerCall(Handler):
    """A pass manager that is no step may end by discarding a result, with no step to show it."""

    tree: StepTree
    first_step: int

    def returned(self, result: Any) -> None:
        tree, outer_step = self.tree, self.tree.calls.innermost
        parent = None if outer_step is None else outer_step.index
        passes = [step for step in tree.draft.steps[self.first_step :] if step.parent == parent]
        kept = live_graph_of(target_of(result))
        if kept is None or not passes or passes[-1].before is passes[-1].after:
            return
        last = passes[-1]
        if last.index not in tree.discards.said_unmodified:
            return
        snapshot = tree.reader.read(LiveGraph(kept.graph, kept.module), kept.program)
        discarded = tree.discards.goes_on_with(snapshot, last.method, parent, self.first_step)
        if discarded and outer_step is not None:
            for graph in outer_step.graphs:
                if graph.method == last.method:
                    tree.tracker.read(graph, kept)


def begin_pass_list(tree: StepTree, call: HookedCall) -> Request:
    """For a function that gives the passes which a stage is about to call in a loop of its own."""
    return CallRequest(_PassList())


class _PassList(Handler):
    def returned(self, result: Any) -> None:
        _follow_passes(result)


def _program_among(values: Iterable[Any]) -> ExportedProgram | None:
    return next((value for value in values if isinstance(value, ExportedProgram)), None)


def _lend_program(call: HookedCall) -> CallRequest:
    """The passes inside get a bare graph. Its weights are in the program that the call got."""
    live = live_graph_of(call.find_target())
    return CallRequest(callee_id=call.callee_id, weights=live.program if live else None)


# What a call is to `gs.skip`


def as_pass(call: HookedCall, name: str, result: Unchanged, callee: str = "") -> Pass | None:
    """A pass that is given no graph is no step, and so is not skipped."""
    if call.find_target() is None:
        return None
    callee = callee or call.function.callee
    return Pass(name, callee, call.callee_id, functools.partial(result, call))


def function_role(result: Unchanged) -> FindRole:
    return lambda call, running: as_pass(call, call.name, result)


def _object_role(call: HookedCall, running: Sequence[Role]) -> Role | None:
    pass_class = type(call.instance)
    if ADAPTS_PASS in declared_traits(pass_class):
        _follow_passes(_fields_of(call.instance))
        return Runner(unchanged.pass_result)
    result = unchanged.pass_result if PassBase in pass_class.__mro__ else unchanged.program_result
    return as_pass(call, pass_class.__name__, result, import_path(pass_class))


def _followed_role(call: HookedCall, running: Sequence[Role]) -> Role | None:
    """A user's function or object has no base class that says what it returns. Its caller does."""
    caller = running[-1] if running else None
    expected = caller.expects if isinstance(caller, Runner) else None
    result = expected or unchanged.as_written
    if call.function.is_method:
        return as_pass(call, type(call.instance).__name__, result, import_path(call.instance))
    return as_pass(call, call.name, result)


def transformer_role(call: HookedCall, running: Sequence[Role]) -> Role:
    result = functools.partial(unchanged.copied_module, call)
    return Pass(type(call.instance).__name__, import_path(call.instance), call.callee_id, result)


def runner_role(expects: Unchanged) -> FindRole:
    """For a pass manager, and for a stage that calls passes in a loop of its own."""

    def role(call: HookedCall, running: Sequence[Role]) -> Role:
        _follow_passes(getattr(call.instance, "passes", ()))
        return Runner(expects)

    return role


def pass_list_role(call: HookedCall, running: Sequence[Role]) -> Role:
    return Runner(returned=_follow_passes)


# Passes that are found at run time


def _follow_passes(callees: Iterable[Any]) -> None:
    for callee in callees:
        follow_pass(callee)


def follow_pass(callee: Any) -> None:
    """Hooks whatever a tool is about to call, if it is not hooked already."""
    callee = unwrapped(callee)
    if PassBase in type(callee).__mro__ or _only_calls_a_pass(callee):
        return
    if inspect.isroutine(callee):
        follow(callee, begin_function, callee.__name__, role=_followed_role)
    elif isinstance(callee, torch.nn.Module):
        follow_method(type(callee), "forward", begin_pass, _followed_role)
    elif callable(callee):
        follow_method(type(callee), "__call__", begin_pass, _followed_role)


def _only_calls_a_pass(callee: Any) -> bool:
    """A lambda around a pass would be a second step for the same change, and a nameless one."""
    if not is_lambda(callee):
        return False
    defaults = callee.__defaults__ or ()
    for value in (*defaults, *inspect.getclosurevars(callee).nonlocals.values()):
        if issubclass(value if isinstance(value, type) else type(value), PassBase):
            return True
    return False


def is_lambda(callee: Any) -> bool:
    return inspect.isfunction(callee) and callee.__name__ == "<lambda>"


def unwrapped(callee: Any) -> Any:
    """Without the partials and torch's result wrappers around it."""
    while True:
        if isinstance(callee, functools.partial):
            callee = callee.func
        elif inspect.isfunction(callee) and callee.__code__ is _RESULT_WRAPPER:
            callee = vars(callee)["__wrapped__"]
        else:
            return callee


def pass_behind(callee: Any) -> Any:
    """The function or the object that is the pass. A bound method stands for its object."""
    callee = unwrapped(callee)
    return getattr(callee, "__self__", callee)


def name_of(callee: Any) -> str:
    """As its author named it. A method or a callable object has the name of its class."""
    pass_ = pass_behind(callee)
    return pass_.__name__ if inspect.isroutine(pass_) else type(pass_).__name__


def is_users(callee: Any) -> bool:
    """Whether it was defined outside torch."""
    module = str(getattr(unwrapped(callee), "__module__", ""))
    return module.partition(".")[0] != "torch"
