"""Turns an exception into plain data, with the node that was in hand when it was raised."""

import traceback
from collections.abc import Callable, Iterator

from torch import fx

from graphscope.model import Failure, Graph
from graphscope.model.text import shortened

MAX_CAUSES = 16
MAX_FRAMES = 30
_LOOP_NAMES = ("node", "n")
_CALLS_BACKENDS = "torch._dynamo.output_graph"


def node_in_hand(
    error: BaseException, before: Graph | None, after: Graph | None, id_of: Callable[[fx.Node], int]
) -> int | None:
    """The id of the node that was being worked on, inferred from the traceback's variables."""
    old, left = (paths_by_id(graph) if graph else {} for graph in (before, after))
    for link in reversed(chain(error)):
        # A variable that holds the output node is that of a loop that has finished.
        nodes = (node for node in _nodes(link) if node.op != "output")
        ids = [id_ for id_ in map(id_of, nodes) if id_ in left]
        if ids:
            return next((id_ for id_ in ids if id_ in old), ids[0])
    return None


def failure_of(error: BaseException, graph: Graph | None, in_hand: int | None) -> Failure:
    path = paths_by_id(graph).get(in_hand) if graph and in_hand else None
    failure = None
    for link in reversed(chain(error)):
        frames = "".join(traceback.format_tb(link.__traceback__, limit=-MAX_FRAMES))
        failure = Failure(type(link).__name__, _message(link), failure, path, frames)
    assert failure is not None
    return failure


def paths_by_id(graph: Graph) -> dict[int, str]:
    """Where one id stands on several levels, the outermost."""
    paths: dict[int, str] = {}
    for prefix, level in graph.graphs():
        for id_, node in zip(level.ids, level.nodes, strict=False):
            paths.setdefault(id_, prefix + node.name)
    return paths


def chain(error: BaseException) -> list[BaseException]:
    """The exception and its causes, the root last."""
    links = [error]
    while len(links) < MAX_CAUSES:
        last = links[-1]
        # Dynamo and Inductor hide the cause from a traceback, and keep it in an attribute.
        cause = last.__cause__ or vars(last).get("inner_exception")
        if cause is None and not last.__suppress_context__:
            cause = last.__context__
        if not isinstance(cause, BaseException) or any(cause is link for link in links):
            break
        links.append(cause)
    return links


def _message(error: BaseException) -> str:
    try:
        return shortened(str(error))
    except Exception:  # noqa: BLE001
        return "<its message could not be printed>"


def _nodes(error: BaseException) -> Iterator[fx.Node]:
    """The nodes among the traceback's variables, the likeliest to be in hand first."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][::-1]
    # Dynamo has only counted the nodes before it calls a backend.
    scopes = [f.f_locals for f in frames if f.f_globals.get("__name__") != _CALLS_BACKENDS]
    named = (scope.get(name) for scope in scopes for name in _LOOP_NAMES)
    others = (value for scope in scopes for value in list(scope.values()))
    for candidates in (named, others):
        yield from (value for value in candidates if issubclass(type(value), fx.Node))  # type: ignore[misc]
