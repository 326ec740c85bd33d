"""Turns an exception into plain data, with the node that was in hand when it was raised."""

import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from torch import fx

from graphscope.capture.snapshot.sources import calls_of, printed_stack
from graphscope.model import Failure, Graph
from graphscope.model.text import shortened

MAX_CAUSES = 16
MAX_FRAMES = 30
_LOOP_VARIABLES = ("node", "n")


def node_in_hand(
    error: BaseException, before: Graph | None, after: Graph | None, id_of: Callable[[fx.Node], int]
) -> int | None:
    """The id of the node that was being worked on, inferred from the traceback's variables."""
    given = paths_by_id(before) if before else {}
    left = paths_by_id(after) if after else {}
    for link in reversed(chain(error)):
        # A variable that holds the output node is that of a loop that has finished.
        ids = [id_of(node) for node in _nodes_in_variables(link) if node.op != "output"]
        candidates = [id_ for id_ in ids if id_ in left]
        for id_ in candidates:
            if id_ in given:  # It is likelier than a node that the step has just made.
                return id_
        if candidates:
            return candidates[0]
    return None


def failure_of(
    error: BaseException,
    graph: Graph | None,
    in_hand: int | None,
    handled: BaseException | None = None,
) -> Failure:
    path = None
    if graph is not None and in_hand is not None:
        path = paths_by_id(graph).get(in_hand)
    failure = None
    for link in reversed(chain(error, handled)):
        calls = calls_of(traceback.extract_tb(link.__traceback__))
        frames = printed_stack(calls[-MAX_FRAMES:])
        failure = Failure(type(link).__name__, _message(link), failure, path, frames)
    assert failure is not None
    return failure


def paths_by_id(graph: Graph) -> dict[int, str]:
    """The path of each node. If one id stands on several levels, the outermost counts."""
    paths: dict[int, str] = {}
    for prefix, level in graph.graphs():
        for id_, node in zip(level.ids, level.nodes, strict=False):
            paths.setdefault(id_, prefix + node.name)
    return paths


def chain(error: BaseException, handled: BaseException | None = None) -> list[BaseException]:
    """The exception and its causes, the root last.

    `handled` is one in whose `except` block the step ran. Python chains it, but it is no cause.
    """
    links = [error]
    while len(links) < MAX_CAUSES:
        last = links[-1]
        # Dynamo and Inductor hide the cause from a traceback, and keep it in an attribute.
        cause = last.__cause__ or vars(last).get("inner_exception")
        if cause is None and not last.__suppress_context__:
            cause = last.__context__
        if not isinstance(cause, BaseException) or any(cause is link for link in (*links, handled)):
            break
        links.append(cause)
    return links


def _message(error: BaseException) -> str:
    try:
        return shortened(str(error))
    except Exception:  # noqa: BLE001
        return "<its message could not be printed>"


def _nodes_in_variables(error: BaseException) -> list[fx.Node]:
    """Loop variables come first and then the others, each from the innermost frame outwards."""
    loop_values: list[Any] = []
    other_values: list[Any] = []
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if _may_work_on_nodes(frame):
            variables = frame.f_locals
            loop_values += [variables.get(name) for name in _LOOP_VARIABLES]
            other_values += variables.values()
    # `isinstance` would run the code of a user's lazy object.
    return [value for value in loop_values + other_values if issubclass(type(value), fx.Node)]


def _may_work_on_nodes(frame: FrameType) -> bool:
    """Dynamo only counts the nodes before it calls a backend, and graphscope only reads them."""
    module = str(frame.f_globals.get("__name__"))
    return module != "torch._dynamo.output_graph" and not module.startswith("graphscope.")
