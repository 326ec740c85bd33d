"""The rule `stored-twice`: the `.pte` holds one weight more than once."""

from collections.abc import Iterator
from typing import NamedTuple

from graphscope.analysis.facts.results import results
from graphscope.analysis.facts.size import NamedPart, parts
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import byte_size, counted
from graphscope.model import Finding

_LEAST_BYTES = 4096
"""Small tensors, such as scales, are often equal by chance."""


class _Duplicate(NamedTuple):
    first: NamedPart
    copy: NamedPart


def stored_twice(timeline: Timeline) -> Iterator[Finding]:
    if not timeline.recording.ptes:
        return
    for result in results(timeline):
        rows = parts(result, timeline.recording.lineage)
        duplicates = [
            _Duplicate(rows[row.same_as], row)
            for row in sorted(rows, key=lambda row: -row.part.bytes)
            if row.same_as is not None and row.part.bytes >= _LEAST_BYTES
        ]
        if duplicates:
            step, message = result.step.index, _message(duplicates)
            yield Finding(STORED_TWICE.name, "warning", step, _nodes(duplicates), message)


def _nodes(duplicates: list[_Duplicate]) -> tuple[str, ...]:
    paths: list[str] = []
    for first, copy in duplicates:
        paths += first.part.nodes[:1] + copy.part.nodes[:1]
    return tuple(dict.fromkeys(paths))


def _message(duplicates: list[_Duplicate]) -> str:
    """Describes the first of them, which is the largest."""
    first, copy = duplicates[0]
    size = copy.part.bytes
    other_name = f" as {copy.name}" if copy.name != first.name else ""
    message = (
        f"{first.name} is stored twice, which wastes {byte_size(size)}. Its {size:,} bytes "
        f"are once {_where(first)}, and once {_where(copy)}{other_name}."
    )
    if len(duplicates) > 1:
        others = counted(len(duplicates) - 1, "other weight")
        wasted = sum(duplicate.copy.part.bytes for duplicate in duplicates)
        message += f" With {others} like it, {byte_size(wasted)} are wasted."
    return message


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
