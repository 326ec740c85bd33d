"""The rule `stored-twice`: the `.pte` holds one weight more than once."""

from collections.abc import Iterator

from graphscope.analysis.facts.size import NamedPart, parts
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import byte_size, counted
from graphscope.model import Finding

_LEAST_BYTES = 4096
"""Small tensors, such as scales, are often equal by chance."""


def stored_twice(timeline: Timeline) -> Iterator[Finding]:
    for pte in timeline.recording.ptes:
        rows = parts(timeline, pte)
        pairs = [
            (rows[row.same_as], row)
            for row in sorted(rows, key=lambda row: -row.part.bytes)
            if row.same_as is not None and row.part.bytes >= _LEAST_BYTES
        ]
        if pairs:
            (first, copy), wasted = pairs[0], sum(row.part.bytes for _, row in pairs)
            size = copy.part.bytes
            message = (
                f"{first.name} is stored twice, which wastes {byte_size(size)}. Its {size:,} bytes "
                f"are once {_where(first)}, and once {_where(copy)}"
                f"{f' as {copy.name}' if copy.name != first.name else ''}."
            )
            if len(pairs) > 1:
                others = counted(len(pairs) - 1, "other weight")
                message += f" With {others} like it, {byte_size(wasted)} are wasted."
            nodes = (path for pair in pairs for row in pair for path in row.part.nodes[:1])
            yield Finding(
                STORED_TWICE.name, "warning", pte.step, tuple(dict.fromkeys(nodes)), message
            )


def _where(row: NamedPart) -> str:
    return f"in the delegate {row.delegate}" if row.delegate else "outside the delegates"


STORED_TWICE = Rule(
    name="stored-twice",
    test=stored_twice,
    needs=("to_executorch",),
    manual="findings.md#stored-twice",
    advice="Delegate all readers of the weight to one backend, or none of them.",
    can_cause_exception=False,
)
