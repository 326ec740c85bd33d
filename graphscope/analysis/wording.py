"""The phrases that rules and reports have in common."""

from collections.abc import Sequence

from graphscope.analysis.timeline import Timeline
from graphscope.model import Accuracy, Layer, Step

NAMED = 4
NO_STEPS = (
    "no steps: nothing was recorded. Inside `with gs.record():` graphscope records torch.export, "
    "torch.compile, AOTInductor, PT2E quantization, FX passes and partitioners, and ExecuTorch's "
    "to_edge, partitioner rounds and to_executorch. torch.compile works at the first call, so "
    "make that call inside the block, after torch.compiler.reset() if there was one before"
)
EMPTY_TRACE = f"This trace has {NO_STEPS}.".replace("`", "")


def who(timeline: Timeline, step: Step) -> str:
    """A step as the subject of a sentence, with the backend or the method that it worked for."""
    if step.kind == "unattributed":
        earlier = [other for other in timeline.children(step.parent) if other.index < step.index]
        if earlier:
            return f"An edit that no hook saw, after {earlier[-1].name},"
        return "An edit that no hook saw"
    name = f"{step.name}.preprocess" if step.kind == "preprocess" else step.name
    places = []
    backend = timeline.backend_of(step.index)
    if backend and backend is not step:
        places.append(f"{backend.name}.preprocess")
    if step.method not in (None, "forward"):
        places.append(f"method {step.method}")
    return f"{name} (in {', '.join(places)})" if places else name


def listed(names: Sequence[str]) -> str:
    """`a, b and c`; a long list is cut short."""
    if len(names) > NAMED + 1:
        return f"{', '.join(names[:NAMED])} and {len(names) - NAMED} more"
    if len(names) > 1:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return "".join(names)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(texts: Sequence[str], ending: str = "") -> str:
    """Ends a sentence with the first of several like faults, and gives the rest in another."""
    first, *rest = dict.fromkeys(texts)
    sentence = f"{first}{ending}."
    if len(rest) > 2:
        return f"{sentence} Likewise in {len(rest)} more places."
    if rest:
        return f"{sentence} Likewise: {'; '.join(rest)}."
    return sentence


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
            decimals = 1 if seconds < 100 * scale else 0
            return f"{seconds / scale:.{decimals}f} {unit}"
    decimals = 2 if 0 < seconds < 1e-6 else 0
    return f"{seconds * 1e6:.{decimals}f} µs"


def decibels(ratio: float) -> str:
    return f"{ratio:.1f} dB"


def ranked_on(accuracy: Accuracy) -> str:
    """Ends a sentence on what a layer costs the output. Empty if that is of all batches."""
    if accuracy.ranked_on is None:
        return ""
    if accuracy.ranked_on == 1:
        return " on the worst batch"
    return f" on the {accuracy.ranked_on} worst batches"


def layer_ratios(layer: Layer) -> str:
    own = f"{decibels(layer.own_sqnr)} alone, {decibels(layer.sqnr)} accumulated"
    return own if layer.alone is None else f"{decibels(layer.alone)} at the output; {own}"
