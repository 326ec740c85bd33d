"""Gives one Dim to the sizes of two inputs that the model needs to be equal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphscope.capture.frontends.failed_export.call import ExportCall
from graphscope.capture.frontends.failed_export.stacks import line_in
from graphscope.model import Blocker, DynamicSize
from graphscope.model.blocker import FIXED
from graphscope.verify.exports import shapes
from graphscope.verify.exports.attempt import Attempt, attempt
from graphscope.verify.exports.inserted_checks import may_be_branch

_MOST_ALONE = 4


def sizes_to_join(call: ExportCall, blocker: Blocker, size: DynamicSize) -> Sequence[DynamicSize]:
    """A static size may be equal by chance, so these are the fewest with which `size` is free."""
    if blocker.kind != FIXED:
        return blocker.equal_sizes
    for chosen in dict.fromkeys(_choices(size, blocker.equal_sizes)):
        tried = attempt(joined(call, size, chosen))
        fixed = {one.size.name for one in tried.blockers if one.kind == FIXED and one.size}
        if tried.graph.is_complete and size.name not in fixed:
            return chosen
    return ()


def joined(call: ExportCall, size: DynamicSize, others: Sequence[DynamicSize]) -> ExportCall:
    return replace(
        call, dynamic_shapes=shapes.shapes_from(shapes.with_same_dim(call, size, others))
    )


def is_branch(blocker: Blocker, tried: Attempt) -> bool:
    """Whether the model compares the sizes itself, and may have other code for unequal ones."""
    moments = [guard.moment for guard in tried.watch.guards]
    return any(may_be_branch(one) for one in moments if line_in(one.stack) == blocker.needed.source)


def _choices(
    size: DynamicSize, static: tuple[DynamicSize, ...]
) -> Iterator[tuple[DynamicSize, ...]]:
    aligned = tuple(one for one in static if one.dimension == size.dimension)
    for one in list(dict.fromkeys((*aligned, *static)))[:_MOST_ALONE]:
        yield (one,)
    if aligned:
        yield aligned
    yield static
