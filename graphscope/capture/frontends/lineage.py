"""The hooks that observe lineage. They run for every node, so each does as little as it can."""

from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any

from torch import fx

from graphscope.capture.hooks.listeners import THREAD, Process
from graphscope.capture.hooks.patching import Function, Wrap, followed_by, hidden, trim
from graphscope.capture.steps.lineage import LiveLineage, address
from graphscope.capture.steps.untraced import untraced


@untraced
def _notify(event: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
    """Calls `event` with the lineage of each recording that listens."""
    for listener in THREAD.listeners.get():
        try:
            event(listener.lineage, *args, **kwargs)
        except Exception as error:  # noqa: BLE001
            listener.report_gap("observing lineage", error)


def _after(event: Callable[..., object]) -> Wrap:
    """A hook that gives `event` the lineage, the call's result and the call's arguments."""
    return followed_by(partial(_notify, event))


@_after
def copied_graph(lineage: LiveLineage, copy: Any, graph: Any, /, *_: Any, **__: Any) -> None:
    lineage.copied_graph(graph, copy)


@_after
def fused_partition(lineage: LiveLineage, result: Any, /, *_: Any, **__: Any) -> None:
    module, inputs, _outputs = result
    lineage.fused(module.graph, inputs)


@_after
def replaced_node(
    lineage: LiveLineage, _users: Any, /, self: Any, replace_with: Any, *_: Any, **__: Any
) -> None:
    if isinstance(replace_with, fx.Node):  # Inductor also puts a number, or None, in its place.
        lineage.replaced(self, replace_with)


@_after
def extracted_graph(
    lineage: LiveLineage, graph: Any, /, joint_graph: Any, inputs: Any, *_: Any, **__: Any
) -> None:
    """A forward or backward graph gets a new placeholder for each joint node that it takes in."""
    for placeholder, source in zip(graph.find_nodes(op="placeholder"), inputs, strict=False):
        if source.op == "placeholder":
            lineage.same(placeholder, source)
        else:
            lineage.derived(placeholder, source)


def new_node(original: Function) -> Function:
    """A new node may have the address of a dead one, which every recording has to forget."""

    @hidden
    def hooked(
        self: Any, graph: Any, name: Any, op: Any, target: Any, args: Any, kwargs: Any,
        return_type: Any = None,
    ) -> None:  # fmt: skip
        try:
            original(self, graph, name, op, target, args, kwargs, return_type)
        except BaseException as error:
            trim(error)
            raise
        if op == "root":
            return
        for listener in Process.listeners:
            lineage = listener.lineage
            lineage.forget(address(self), 0)
            if listener not in THREAD.listeners.get():
                continue
            if lineage.interpreting:
                lineage.interpreting[-1].append(self)
                continue
            try:
                lineage.created(self)
            except Exception as error:  # noqa: BLE001
                listener.report_gap("observing lineage", error)

    return hooked


def restored_node(original: Function) -> Function:
    """A node that is unpickled is new too."""

    @hidden
    def hooked(node: Any, *args: Any, **kwargs: Any) -> Any:
        for listener in Process.listeners:
            listener.lineage.forget(address(node), 0)
        return original(node, *args, **kwargs)

    return hooked


def node_copy(original: Function) -> Function:
    @hidden
    def hooked(self: Any, node: Any, arg_transform: Any = lambda x: x) -> Any:
        try:
            copy = original(self, node, arg_transform)
        except BaseException as error:
            trim(error)
            raise
        for listener in THREAD.listeners.get():
            try:
                listener.lineage.copied(node, copy)
            except Exception as error:  # noqa: BLE001
                listener.report_gap("observing lineage", error)
        return copy

    return hooked


def erase_node(original: Function) -> Function:
    @hidden
    def hooked(graph: Any, *args: Any, **kwargs: Any) -> Any:
        _notify(LiveLineage.erasing, *args, *kwargs.values())
        return original(graph, *args, **kwargs)

    return hooked


def run_node(original: Function) -> Function:
    """The nodes that are created while an interpreter runs `n` were made from it."""

    @hidden
    def hooked(self: Any, n: Any) -> Any:
        result = None
        listeners = THREAD.listeners.get()
        for listener in listeners:
            listener.lineage.interpreting.append([])
        try:
            result = original(self, n)
        except BaseException as error:
            trim(error)
            raise
        finally:
            for listener in listeners:
                try:
                    listener.lineage.interpreted(n, result)
                except Exception as fault:  # noqa: BLE001
                    listener.report_gap("observing lineage", fault)
        return result

    return hooked


@_after
def dynamo_node(lineage: LiveLineage, proxy: Any, tracer: Any, /, *_: Any, **__: Any) -> None:
    """A strict export runs a GraphModule's generated code, in which each line is one node."""
    frame = tracer.output_graph.current_tx
    while frame is not None:
        module = _module_that_generated(frame.f_code)
        if module is not None and frame.lineno is not None:
            position = module._lineno_map.get(frame.lineno - frame.f_code.co_firstlineno)
            if position is not None:
                lineage.traced_line(module.graph, position, proxy.node)
            return
        frame = getattr(frame, "parent", None)


def _module_that_generated(code: CodeType) -> Any:
    from torch._dynamo.code_context import code_context

    if not code_context.has_context(code):
        return None
    weak_reference = code_context.get_context(code).get("orig_graphmodule")
    return None if weak_reference is None else weak_reference()
