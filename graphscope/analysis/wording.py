"""The phrases that the messages of several rules have in common."""

from collections.abc import Sequence

from graphscope.analysis.timeline import Timeline
from graphscope.model import Step

NAMED = 4


def who(timeline: Timeline, step: Step) -> str:
    """A step as the subject of a sentence, with the backend or the method that it worked for."""
    if step.kind == "unattributed":
        earlier = [s for s in timeline.children(step.parent) if s.index < step.index]
        return f"An edit that no hook saw{f', after {earlier[-1].name},' if earlier else ''}"
    name = f"{step.name}.preprocess" if step.kind == "preprocess" else step.name
    backends = [s.name for s in timeline.ancestors(step.index) if s.kind == "preprocess"]
    places = [f"{backend}.preprocess" for backend in backends[:1]]
    if step.method not in (None, "forward"):
        places.append(f"method {step.method}")
    return f"{name} (in {', '.join(places)})" if places else name


def listed(names: Sequence[str]) -> str:
    """`a, b and c`; a long list is cut short."""
    if len(names) > NAMED + 1:
        return f"{', '.join(names[:NAMED])} and {len(names) - NAMED} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def first_few(texts: Sequence[str]) -> str:
    """Joins the clauses about several faults of one kind, and counts those left out."""
    distinct = list(dict.fromkeys(texts))
    if len(distinct) > 3:
        return f"{distinct[0]}, and likewise in {len(distinct) - 1} more places"
    return "; ".join(distinct)
