"""Records stages, passes and pass managers."""

import functools
import inspect
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx.passes.infra.pass_base import PassBase

from graphscope.capture.frontends.rounds import imply_preprocess
from graphscope.capture.hooks.calls import Hooked
from graphscope.capture.hooks.patching import definer_of
from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.capture.steps.tree import Frame, Journal


def begin_stage(journal: Journal, call: Hooked) -> Frame:
    return journal.open(call.frame(call.name, "stage"))


def begin_edge_stage(journal: Journal, call: Hooked) -> Frame:
    """ExecuTorch makes a program that is given alone the method `forward`."""
    return journal.open(call.frame(call.name, "stage", method="forward"))


def begin_tracing(journal: Journal, call: Hooked) -> Frame:
    """The passes inside torch's tracing stages work on graphs that are not yet the user's."""
    target = call.values[0] if call.values and live_graph_of(call.values[0]) else None
    target = target or call.target
    imply_preprocess(journal, target)
    return journal.open(call.frame(call.name, "stage", target=target, opaque=True))


def begin_unlifting(journal: Journal, call: Hooked) -> Frame:
    """Inside another step, `.module()` only makes a copy to run or to trace."""
    parent = journal.innermost
    if parent is not None and not parent.by_user:
        return journal.aside(Frame(opaque=True))
    return begin_tracing(journal, call)


def begin_outer_stage(journal: Journal, call: Hooked) -> Frame | None:
    """For a stage that, inside another, would only repeat its one child."""
    parent = journal.innermost
    return None if parent is not None and not parent.by_user else begin_stage(journal, call)


def begin_function(journal: Journal, call: Hooked) -> Frame | None:
    return _open_pass(journal, call, call.name, call.target, call.values)


def begin_phase(journal: Journal, call: Hooked) -> Frame | None:
    name = f"{type(call.args[0]).__name__}.{call.name}"
    return _open_pass(journal, call, name, call.target, ())


def begin_pass(journal: Journal, call: Hooked) -> Frame | None:
    instance = call.args[0]
    fields = getattr(instance, "__dict__", {})
    name = type(instance).__name__
    if name.startswith("_") and name.endswith("Adapter"):
        # It only takes the graph out of a program, for the pass that it holds.
        for value in fields.values():
            _follow(call, value)
        return _lend_program(journal, call)
    return _open_pass(journal, call, name, call.target, (*call.values, *fields.values()))


def begin_transformer(journal: Journal, call: Hooked) -> Frame | None:
    instance = call.args[0]
    return _open_pass(journal, call, type(instance).__name__, instance.module, ())


def _open_pass(
    journal: Journal, call: Hooked, name: str, target: Any, nearby: tuple[Any, ...]
) -> Frame | None:
    if target is None:
        return None
    imply_preprocess(journal, target)
    program = next((value for value in nearby if isinstance(value, ExportedProgram)), None)
    return journal.open(call.frame(name, "pass", target=target, weights=program))


def begin_pass_manager(journal: Journal, call: Hooked) -> Frame | None:
    """A pass manager is a step only where nothing else would hold its passes together."""
    passes = getattr(call.args[0], "passes", ())
    for each in passes:
        _follow(call, each)
    # Backends wrap each single pass in a manager of its own, to update the program's signature.
    wraps_one = len(passes) == 1 and isinstance(call.target, ExportedProgram)
    if call.target is None or journal.innermost is not None or wraps_one:
        imply_preprocess(journal, call.target)
        return _lend_program(journal, call)
    return journal.open(call.frame(type(call.args[0]).__name__, "stage"))


def begin_pass_list(journal: Journal, call: Hooked) -> Frame:
    """For a function that gives the passes which a stage is about to call in a loop of its own."""

    def returned(passes: Any) -> None:
        for each in passes:
            _follow(call, each)

    return journal.aside(Frame(returned=returned))


def _lend_program(journal: Journal, call: Hooked) -> Frame:
    body = live_graph_of(call.target)
    return journal.aside(Frame(call.owner, weights=body.program if body else None))


def _only_calls_a_pass(callee: Any) -> bool:
    """A lambda around a pass would be a second step for the same change, and a nameless one."""
    if not inspect.isfunction(callee) or callee.__name__ != "<lambda>":
        return False
    held = (*(callee.__defaults__ or ()), *inspect.getclosurevars(callee).nonlocals.values())
    return any(
        issubclass(each if isinstance(each, type) else type(each), PassBase) for each in held
    )


def _follow(call: Hooked, callee: Any) -> None:
    """Hooks whatever a pass manager is about to call, if it is not hooked already."""
    while True:
        if isinstance(callee, functools.partial):
            callee = callee.func
        elif inspect.isfunction(callee) and "pass_result_wrapper." in callee.__code__.co_qualname:
            callee = vars(callee)["__wrapped__"]
        else:
            break
    if PassBase in type(callee).__mro__ or _only_calls_a_pass(callee):
        return
    if inspect.isroutine(callee):
        call.follow(getattr(callee, "__func__", callee), callee.__name__, begin_function)
    elif callable(callee):
        method = "forward" if isinstance(callee, torch.nn.Module) else "__call__"
        if (definer := definer_of(type(callee), method)) is not None:
            call.follow(vars(definer)[method], "", begin_pass)
