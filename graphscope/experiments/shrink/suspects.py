"""Finds the nodes of a kept graph that a rerun points to, near which a search begins."""

from contextlib import suppress

from graphscope.analysis.analysis import Analysis
from graphscope.experiments.shrink.fault import Fault
from graphscope.model import NotFoundError


def at_fault(fault: Fault) -> list[str]:
    """The names, in the graph that the pass was given, of the nodes of the fault's finding."""
    if fault.finding is None:
        return []
    names = []
    for path in fault.finding.nodes:
        with suppress(NotFoundError):
            for place in fault.analysis.history(fault.finding.step, path).origins:
                if place.side == "before":
                    # A node of a branch is cut with the whole branch.
                    names.append(place.path.partition("/")[0])
    return list(dict.fromkeys(names))


def edited(rerun: Analysis) -> list[str]:
    """The names of the nodes that the pass changed or removed, then of those that it rewired."""
    diff = rerun.diff(0)
    names = [diff.sources[name] for name in diff.changed]
    names += diff.removed
    names += [branch.before for branch in diff.subdiffs if branch.diff and branch.before]
    names += [diff.sources[name] for name in diff.rewired]
    names += [diff.sources[edge.source] for edge in diff.added_edges if edge.source in diff.sources]
    return list(dict.fromkeys(names))
