"""Answers the browser's questions; widgets/src/protocol.ts has the shape of each."""

import json
from collections.abc import Callable

from graphscope.analysis.reports.bug_report import bug_report
from graphscope.explorer import pictures
from graphscope.explorer.content import Content
from graphscope.explorer.node_panel import node_panel
from graphscope.explorer.search import search
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import Located, StepGraphs
from graphscope.explorer.tables import other_tables
from graphscope.model import GraphscopeError, NotFoundError


def _graphs(content: Content, place: Json) -> StepGraphs:
    return content.graphs(place["step"], place.get("first"))


def _locate(graphs: StepGraphs, question: Json) -> Located:
    found = graphs.locate(question["node"])
    if found is None:
        raise NotFoundError(f"{graphs.step.name} has no such node")
    return found


def _picture(content: Content, question: Json) -> Json:
    options = dict(question["view"])
    topic, graphs = options.pop("overlay", None), _graphs(content, question)
    return pictures.picture(content, graphs, question["mode"], pictures.view_of(options), topic)


def _node(content: Content, question: Json) -> Json:
    graphs = _graphs(content, question)
    return node_panel(content, graphs, _locate(graphs, question).seen_in(question["mode"]))


def _follow(content: Content, question: Json) -> Json | None:
    target = _graphs(content, question["to"])
    found = _graphs(content, question).follow(question["node"], target)
    return found.selection if found else None


def _touching(content: Content, question: Json) -> tuple[int, ...]:
    graphs = _graphs(content, question)
    events = content.analysis.history(*graphs.place_of(_locate(graphs, question))).events
    return tuple(filter(content.analysis.changed, sorted({event.step for event in events})))


ANSWERS: dict[str, Callable[[Content, Json], object]] = {
    "picture": _picture,
    "text": lambda content, q: pictures.code(_graphs(content, q), q["mode"], q.get("method")),
    "node": _node,
    "follow": _follow,
    "search": lambda content, q: search(
        _graphs(content, q), q["mode"], q["query"], q.get("method")
    ),
    "touching": _touching,
    "tables": lambda content, _: other_tables(content),
    "report": lambda content, q: bug_report(content.analysis, content.findings[q["finding"]]),
    "ping": lambda *_: None,
}


def reply(content: Content, kind: str, question: Json) -> Json:
    """The answer, or else the error to show: the browser must never be left waiting."""
    try:
        return {"answer": ANSWERS[kind](content, question)}
    except KeyboardInterrupt:
        return {"error": "Interrupted."}
    except GraphscopeError as error:
        return {"error": str(error)}
    except Exception as error:  # noqa: BLE001
        return {"error": f"graphscope failed here: {type(error).__name__}: {error}"}


def encode(data: object) -> str:
    """As ASCII, so that a lone surrogate in a user's text survives."""
    return json.dumps(data, separators=(",", ":"), check_circular=False)
