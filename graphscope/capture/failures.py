"""Turns an exception into plain data, with the node that was in hand when it was raised."""

import traceback
from collections.abc import Callable, Iterator

from torch import fx

from graphscope.capture.plain import shortened
from graphscope.model import Failure, Graph

MAX_CAUSES = 16
MAX_FRAMES = 30
_LOOP_NAMES = ("node", "n")


def failure_of(
    error: BaseException, graph: Graph | None, id_of: Callable[[fx.Node], int]
) -> Failure:
    chain = [error]
    while len(chain) < MAX_CAUSES and (cause := _cause(chain[-1])) and cause not in chain:
        chain.append(cause)
    paths = paths_by_id(graph) if graph else {}
    failure = None
    for link in reversed(chain):
        in_hand = next((paths[id_] for id_ in map(id_of, _nodes(link)) if id_ in paths), None)
        failure = Failure(
            type(link).__name__,
            _message(link),
            failure,
            (failure and failure.node) or in_hand,
            "".join(traceback.format_tb(link.__traceback__, limit=-MAX_FRAMES)),
        )
    assert failure is not None
    return failure


def paths_by_id(graph: Graph) -> dict[int, str]:
    """Where one id stands on several levels, the outermost."""
    paths: dict[int, str] = {}
    for prefix, level in graph.graphs():
        for id_, node in zip(level.ids, level.nodes, strict=False):
            paths.setdefault(id_, prefix + node.name)
    return paths


def _cause(error: BaseException) -> BaseException | None:
    return error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _message(error: BaseException) -> str:
    try:
        return shortened(str(error))
    except Exception:  # noqa: BLE001
        return "<its message could not be printed>"


def _nodes(error: BaseException) -> Iterator[fx.Node]:
    """The nodes among the traceback's variables, the likeliest to be in hand first."""
    scopes = [frame.f_locals for frame, _ in traceback.walk_tb(error.__traceback__)][::-1]
    named = (scope.get(name) for scope in scopes for name in _LOOP_NAMES)
    others = (value for scope in scopes for value in list(scope.values()))
    for candidates in (named, others):
        yield from (value for value in candidates if issubclass(type(value), fx.Node))  # type: ignore[misc]
