"""Records stages, passes and pass managers."""

import functools
import inspect
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx.passes.infra.pass_base import PassBase
from torch.fx.passes.infra.pass_manager import pass_result_wrapper

from graphscope.capture.frontends.rounds import imply_preprocess
from graphscope.capture.hooks.hook import Hook, Hooked, import_path
from graphscope.capture.hooks.install import follow
from graphscope.capture.hooks.patching import definer_of
from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.tree import StepTree
from graphscope.plugins.registry import backends

_RESULT_WRAPPER = pass_result_wrapper(lambda module: None).__code__
_PASS_TRAITS = {path: traits for each in backends() for path, traits in each.pass_traits.items()}


def functions(module: str, *names: str) -> list[Hook]:
    """The rows for functions that are passes."""
    return [Hook(module, name, begin_function) for name in names]


def methods(module: str, *paths: str) -> list[Hook]:
    """The rows for the methods through which an object that is a pass may be called."""
    return [Hook(module, path, begin_pass, whole_object=True) for path in paths]


def begin_stage(tree: StepTree, call: Hooked) -> OpenCall:
    return tree.open(call.step(call.name, "stage"))


def begin_helper(tree: StepTree, call: Hooked) -> OpenCall:
    """For a function that only traces a pattern."""
    return tree.aside(OpenCall(opaque=True))


def begin_function(tree: StepTree, call: Hooked) -> OpenCall | None:
    return open_pass(tree, call, call.name, call.target, call.values)


def begin_pass(tree: StepTree, call: Hooked) -> OpenCall | None:
    instance = call.args[0]
    fields = getattr(instance, "__dict__", {})
    name = type(instance).__name__
    if name.startswith("_") and name.endswith("Adapter"):
        # It only takes the graph out of a program, for the pass that it holds.
        for value in fields.values():
            follow_pass(value)
        return _lend_program(tree, call)
    for cls in type(instance).__mro__:
        call.traits += _PASS_TRAITS.get(f"{cls.__module__}.{cls.__name__}", ())
    return open_pass(tree, call, name, call.target, (*call.values, *fields.values()))


def begin_transformer(tree: StepTree, call: Hooked) -> OpenCall | None:
    instance = call.args[0]
    call.callee = import_path(type(instance))
    return open_pass(tree, call, type(instance).__name__, instance.module, ())


def open_pass(
    tree: StepTree, call: Hooked, name: str, target: Any, nearby: tuple[Any, ...]
) -> OpenCall | None:
    if target is None:
        return None
    imply_preprocess(tree, target)
    program = next((value for value in nearby if isinstance(value, ExportedProgram)), None)
    return tree.open(call.step(name, "pass", target=target, weights=program))


def begin_pass_manager(tree: StepTree, call: Hooked) -> OpenCall | None:
    """A pass manager is a step only where nothing else would hold its passes together."""
    passes = getattr(call.args[0], "passes", ())
    for each in passes:
        follow_pass(each)
    # Backends wrap each single pass in a manager of its own, to update the program's signature.
    wraps_one = len(passes) == 1 and isinstance(call.target, ExportedProgram)
    if call.target is None or tree.innermost is not None or wraps_one:
        imply_preprocess(tree, call.target)
        return _lend_program(tree, call)
    return tree.open(call.step(type(call.args[0]).__name__, "stage"))


def begin_pass_list(tree: StepTree, call: Hooked) -> OpenCall:
    """For a function that gives the passes which a stage is about to call in a loop of its own."""

    def returned(passes: Any) -> None:
        for each in passes:
            follow_pass(each)

    return tree.aside(OpenCall(returned=returned))


def _lend_program(tree: StepTree, call: Hooked) -> OpenCall:
    live = live_graph_of(call.target)
    return tree.aside(OpenCall(call.owner, weights=live.program if live else None))


def _only_calls_a_pass(callee: Any) -> bool:
    """A lambda around a pass would be a second step for the same change, and a nameless one."""
    if not inspect.isfunction(callee) or callee.__name__ != "<lambda>":
        return False
    held = (*(callee.__defaults__ or ()), *inspect.getclosurevars(callee).nonlocals.values())
    return any(
        issubclass(each if isinstance(each, type) else type(each), PassBase) for each in held
    )


def unwrapped(callee: Any) -> Any:
    while True:
        if isinstance(callee, functools.partial):
            callee = callee.func
        elif inspect.isfunction(callee) and callee.__code__ is _RESULT_WRAPPER:
            callee = vars(callee)["__wrapped__"]
        else:
            return callee


def name_of(callee: Any) -> str:
    """As its author named it. A method or a callable object has the name of its class."""
    holder = getattr(callee := unwrapped(callee), "__self__", callee)
    return holder.__name__ if inspect.isroutine(holder) else type(holder).__name__


def is_users(callee: Any) -> bool:
    return str(getattr(unwrapped(callee), "__module__", "")).partition(".")[0] != "torch"


def follow_pass(callee: Any) -> None:
    """Hooks whatever a tool is about to call, if it is not hooked already."""
    callee = unwrapped(callee)
    if PassBase in type(callee).__mro__ or _only_calls_a_pass(callee):
        return
    if inspect.isroutine(callee):
        follow(callee, Hook("", callee.__name__, begin_function))
    elif callable(callee):
        method = "forward" if isinstance(callee, torch.nn.Module) else "__call__"
        if (definer := definer_of(type(callee), method)) is not None:
            follow(vars(definer)[method], methods("", method)[0], definer)
