"""The blockers of a failed export, in the words of the user's model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphscope.analysis.facts.modules import line_of
from graphscope.analysis.timeline import Timeline
from graphscope.model import Blocker, DynamicSize, ModelLine, Retry, Step
from graphscope.model import blocker as kinds

_MOST_SIZES = 3
_NEEDS = {
    kinds.VALUE: "needs it",
    kinds.DATA_SIZE: "needs it",
    kinds.CONTENTS: "needs it",
    kinds.FIXED: "fixes it",
    kinds.NARROWED: "narrows it",
    kinds.NO_FAKE_KERNEL: "calls it",
}


class Part(NamedTuple):
    """A line, and what it does in a blocker."""

    role: str
    line: ModelLine


def retry_of(timeline: Timeline, step: Step) -> Retry | None:
    return next((retry for retry in timeline.recording.retries if retry.step == step.index), None)


def all_blockers(timeline: Timeline, step: Step) -> list[Blocker]:
    """Those that the export met, and then those behind them. A line that runs often counts once."""
    retry = retry_of(timeline, step)
    if retry is None:
        return list(step.blockers)
    met = set(map(_identity, step.blockers))
    behind: dict[object, Blocker] = {}
    for blocker in retry.behind:
        if _identity(blocker) not in met:
            behind.setdefault(_identity(blocker), blocker)
    return [*step.blockers, *behind.values()]


def _identity(blocker: Blocker) -> object:
    line = blocker.needed.source or (blocker.kind, blocker.needed.module)
    return line, blocker.size and blocker.size.name


def parts_of(blocker: Blocker) -> Iterator[Part]:
    """Each line that is known, once."""
    parts = [Part(_NEEDS.get(blocker.kind, "raised"), blocker.needed)]
    parts += [Part("made it", line) for line in blocker.made[:1]]
    parts += [Part("from", line) for line in blocker.made[1:]]
    seen = set()
    for part in parts:
        if part.line.source is not None and part.line.source not in seen:
            seen.add(part.line.source)
            yield part


def nodes_of(blocker: Blocker) -> list[str]:
    """First the one to look at: what made the value, or else the op or the input at fault."""
    nodes = [line.node for line in blocker.made[:1]]
    if not blocker.made or blocker.kind == kinds.DATA_SIZE:
        nodes.append(blocker.needed.node)
    if blocker.size is not None:
        nodes.append(blocker.size.node)
    nodes += [size.node for size in blocker.equal_sizes[:_MOST_SIZES]]
    return [node for node in dict.fromkeys(nodes) if node is not None]


def place_of(line: ModelLine) -> str:
    """`model.py:12 (in encoder.attention)`."""
    place = line_of(line.source) or "a line of the model"
    return f"{place} (in module {line.module})" if line.module else place


def in_words(blocker: Blocker) -> str | None:
    """What is wrong, as a clause. None if only the exception can tell."""
    place = place_of(blocker.needed)
    size = blocker.size
    match blocker.kind:
        case kinds.VALUE:
            return (
                f"{place} needs {_made(blocker, 'value')}, which is known only when the model runs"
            )
        case kinds.DATA_SIZE:
            return f"{place} needs {_made(blocker, 'size')}, which depends on the data"
        case kinds.CONTENTS:
            contents = _made(blocker, "contents")
            return f"{place} leaves torch and needs {contents}, which a traced tensor does not have"
        case kinds.NO_FAKE_KERNEL:
            op = blocker.needed.operator
            return f"{place} calls {op}, which has no fake kernel to say what shape it returns"
        case kinds.FIXED if size and blocker.equal_sizes:
            return (
                f"{place} fixes {_size(size)} at {size.example}, but it is declared dynamic, "
                f"and a static input has that size too: {listed(blocker.equal_sizes)}"
            )
        case kinds.NARROWED if size and blocker.equal_sizes:
            return (
                f"{place} demands {blocker.demand}, but {_size(size)} and "
                f"{listed(blocker.equal_sizes)} are declared as separate sizes"
            )
        case kinds.OUTSIDE_RANGE if size:
            return f"{_size(size)} {_range(size)}, but is {size.example} in the example"
        case kinds.FIXED if size:
            return f"{place} fixes {_size(size)} at {size.example}, but it is declared dynamic"
        case kinds.NARROWED if size:
            return f"{place} demands {blocker.demand}, but {_size(size)} {_range(size)}"
        case kinds.SMALL_EXAMPLE if size:
            return (
                f"{_size(size)} is declared dynamic, but is {size.example} in the example, "
                "and export takes a size of 0 or 1 for a constant"
            )
    return None


def _made(blocker: Blocker, what: str) -> str:
    if not blocker.made:
        return f"the {what} of a tensor"
    line = blocker.made[0]
    if not line.operator:
        return f"the {what} of {line.node or 'an input'}"
    name = line.node or line.operator.rpartition(".")[2]
    if line.source is not None and line.source == blocker.needed.source:
        return f"the {what} of {name} from that same line"
    if line.source is None and not line.module:
        return f"the {what} of {name}"
    return f"the {what} of {name} from {place_of(line)}"


def listed(sizes: Sequence[DynamicSize]) -> str:
    names = ", ".join(map(_size, sizes[:_MOST_SIZES]))
    more = len(sizes) - _MOST_SIZES
    return f"{names} and {more} more" if more > 0 else names


def _size(size: DynamicSize) -> str:
    if size.name.startswith(f"{size.input}.shape"):
        return size.name
    return f"the Dim {size.name} (dimension {size.dimension} of {size.input})"


def _range(size: DynamicSize) -> str:
    if size.most is not None:
        return f"is declared from {size.least} to {size.most}"
    return f"is declared from {size.least} upwards" if size.least else "is declared without limits"
