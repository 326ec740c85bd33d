"""The phrases that rules and reports have in common."""

from collections.abc import Sequence

from graphscope.analysis.timeline import Timeline
from graphscope.model import Step

NAMED = 4
NO_STEPS = (
    "no steps: nothing was recorded. Inside `with gs.record():` graphscope records torch.export, "
    "torch.compile, AOTInductor, PT2E quantization, FX passes and partitioners, and ExecuTorch's "
    "to_edge, partitioner rounds and to_executorch. torch.compile works at the first call, so "
    "make that call inside the block, after torch.compiler.reset() if there was one before"
)


def who(timeline: Timeline, step: Step) -> str:
    """A step as the subject of a sentence, with the backend or the method that it worked for."""
    if step.kind == "unattributed":
        earlier = [s for s in timeline.children(step.parent) if s.index < step.index]
        return f"An edit that no hook saw{f', after {earlier[-1].name},' if earlier else ''}"
    name = f"{step.name}.preprocess" if step.kind == "preprocess" else step.name
    backend = timeline.backend_of(step.index)
    places = [f"{backend.name}.preprocess"] if backend and backend is not step else []
    if step.method not in (None, "forward"):
        places.append(f"method {step.method}")
    return f"{name} (in {', '.join(places)})" if places else name


def listed(names: Sequence[str]) -> str:
    """`a, b and c`; a long list is cut short."""
    if len(names) > NAMED + 1:
        return f"{', '.join(names[:NAMED])} and {len(names) - NAMED} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(texts: Sequence[str], ending: str = "") -> str:
    """Ends a sentence with the first of several like faults, and gives the rest in another."""
    first, *rest = dict.fromkeys(texts)
    if len(rest) > 2:
        return f"{first}{ending}. Likewise in {len(rest)} more places."
    return f"{first}{ending}." + (f" Likewise: {'; '.join(rest)}." if rest else "")


def first_sentence(message: str) -> tuple[str, str]:
    """A finding's first sentence, which says what is wrong, and the details after it."""
    first, stop, details = message.partition(". ")
    return first + stop.strip(), details


def byte_size(size: float | None) -> str:
    if size is None:
        return "unknown"
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e-3)):
        if seconds >= scale:
            return f"{seconds / scale:.{seconds < 100 * scale:d}f} {unit}"
    return f"{seconds * 1e6:.0f} µs"
