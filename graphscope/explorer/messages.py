"""Answers the browser's questions; widgets/src/protocol.ts has the shape of each."""

import json
from collections.abc import Callable

from graphscope.explorer import logs, pictures
from graphscope.explorer.content import Content
from graphscope.explorer.node_panel import node_panel
from graphscope.explorer.search import search
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import Located, StepGraphs, touching_steps
from graphscope.explorer.tables import other_tables
from graphscope.explorer.values_panel import values_offer, values_panel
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
    topic = options.pop("overlay", None)
    view = pictures.view_of(options)
    return pictures.picture(content, _graphs(content, question), question["mode"], view, topic)


def _text(content: Content, question: Json) -> list[pictures.CodeLine]:
    return pictures.code(_graphs(content, question), question["mode"], question.get("method"))


def _search(content: Content, question: Json) -> Json:
    graphs = _graphs(content, question)
    query, method = question["query"], question.get("method")
    return search(graphs, question["mode"], query, method, everything=question.get("all", False))


def _report(content: Content, question: Json) -> str:
    finding = content.findings[question["finding"]]
    return content.analysis.bug_reports([finding])[finding]


def _node(content: Content, question: Json) -> Json:
    graphs = _graphs(content, question)
    found = _locate(graphs, question)
    panel = node_panel(content, graphs, found.seen_in(question["mode"]))
    return panel | {"values": values_offer(content, graphs, found)}


def _values(content: Content, question: Json) -> Json:
    graphs = _graphs(content, question)
    return values_panel(content, graphs, _locate(graphs, question))


def _follow(content: Content, question: Json) -> Json | None:
    target = _graphs(content, question["to"])
    found = _graphs(content, question).follow(question["node"], target)
    return found.selection if found else None


def _touching(content: Content, question: Json) -> list[int]:
    graphs = _graphs(content, question)
    place = graphs.place_of(_locate(graphs, question))
    return touching_steps(content.analysis, content.analysis.history(*place))


ANSWERS: dict[str, Callable[[Content, Json], object]] = {
    "picture": _picture,
    "text": _text,
    "node": _node,
    "values": _values,
    "follow": _follow,
    "search": _search,
    "locate": lambda content, question: logs.locate(content, question["log"]),
    "touching": _touching,
    "tables": lambda content, question: other_tables(content),
    "report": _report,
    "ping": lambda content, question: None,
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
