"""Which program each step is on, and what it is for: as recorded, or inferred for older files."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import Any

from graphscope.analysis.lineage import origins
from graphscope.model import Graph, Parent, Program, Recording, Step
from graphscope.model import traits as words
from graphscope.plugins.registry import backends

_BY_NAME = {
    **dict.fromkeys(("export", "export_for_training"), (words.TRACES, words.EXPORTS)),
    "draft_export": (words.TRACES, words.EXPORTS),
    "run_decompositions": (words.TRACES,),
    "module": (words.UNLIFTS,),
    "replace_pattern": (words.REWRITES_PATTERNS,),
    "replace_pattern_with_filters": (words.REWRITES_PATTERNS,),
    **dict.fromkeys(("prepare_pt2e", "prepare_qat_pt2e"), (words.NARROWS_TYPES,)),
    **dict.fromkeys(("quantize_input", "quantize_output"), (words.QUANTIZES_IO,)),
    "convert_pt2e": (words.CONVERTS,),
    "tag_mutated_buffer": (words.KEEPS_STATE,),
    **{path.rpartition(".")[2]: own for b in backends() for path, own in b.pass_traits.items()},
}


def traits(recording: Recording, step: Step) -> tuple[str, ...]:
    return step.traits if recording.programs else _BY_NAME.get(step.name, ())


def methods(graph: Graph | None) -> Iterator[tuple[str, Graph]]:
    """Yields each method's graph with the prefix of its paths."""
    if graph and graph.methods:
        yield from ((f"{name}/", method) for name, method in graph.subgraphs.items())
    elif graph:
        yield "", graph


def part(graph: Graph | None, method: str | None) -> tuple[str, Graph | None]:
    """One method's graph in a snapshot that may hold several, and the prefix of its paths."""
    if graph is None or not graph.methods:
        return "", graph
    return f"{method}/", graph.subgraphs.get(method or "")


def may_share(first: str | None, second: str | None) -> bool:
    """Whether steps on these methods of one program have a graph in common. None is any method."""
    return first is None or second is None or first == second


def programs(recording: Recording) -> tuple[list[int], list[Program]]:
    """Each step's program, and the programs."""
    if recording.programs:
        return [step.program or 0 for step in recording.steps], list(recording.programs)
    steps = recording.steps
    on: list[int] = []
    found: list[Program] = []
    latest: dict[int, int] = {}
    # Where each graph, and each id, was left: the program, its last step and its count of rounds.
    left: dict[Any, list[tuple[int, int, int]]] = defaultdict(list)

    def source(graph: Graph, rounds: list[int]) -> tuple[int, int, int] | None:
        """The latest result that shows this graph, or else has its nodes."""
        places = next((left[key] for key in _keys(graph) if key in left), None)
        places = places or sorted(
            {left[id_][-1] for id_ in origins(graph.ids, recording.lineage, left)},
            key=lambda place: place[1],
        )
        # A round that takes nothing leaves the graph as it was, and only the next number tells.
        fitting = (place for place in reversed(places) if not rounds or place[2] == rounds[0] - 1)
        return next(fitting, places[-1] if places else None)

    for start, end in pairwise([*(s.index for s in steps if s.parent is None), len(steps)]):
        top, inner = steps[start], steps[start + 1 : end]
        rounds = [step.round for step in (top, *inner) if step.kind == "round" and step.round]
        given = {at[:-1]: source(graph, rounds) for at, graph in methods(top.before or top.after)}
        sources = {place: method for method, place in given.items() if place}
        joins = len(set(given.values())) > 1
        parents = [Parent(p[0], p[1], method if joins else None) for p, method in sources.items()]
        if joins or not parents or latest[parents[0].program] != parents[0].step:
            found.append(Program(tuple(parents)))
            on.append(len(found) - 1)
        else:
            on.append(parents[0].program)
        for step in inner:
            outer = on[step.parent or 0]
            if step.kind == "preprocess":
                found.append(Program((Parent(outer, step.index - 1),)))
            on.append(len(found) - 1 if step.kind == "preprocess" else outer)
        latest[on[start]] = end - 1
        place = on[start], end - 1, max([*rounds, *(p[2] for p in sources)], default=0)
        for _, graph in methods(top.after):
            for key in _keys(graph):
                left[key].append(place)
            left.update((id_, [place]) for id_ in graph.ids)
    return on, found


def _keys(graph: Graph) -> tuple[Hashable, ...]:
    """The snapshot itself, and what another snapshot of the same graph has in common with it."""
    return graph, tuple(graph.ids) or graph.names
