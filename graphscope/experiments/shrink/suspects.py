"""Finds the nodes of a kept graph that a rerun points to, near which a search begins."""

from contextlib import suppress

from graphscope.analysis.analysis import Analysis
from graphscope.experiments.shrink.fault import Fault
from graphscope.model import NotFoundError


def paths_at_fault(fault: Fault) -> list[str]:
    """The paths, in the graph that the pass was given, of the nodes of the fault's finding."""
    if fault.finding is None:
        return []
    paths = []
    for path in fault.finding.nodes:
        with suppress(NotFoundError):
            origins = fault.analysis.history(fault.finding.step, path).origins
            paths += [place.path for place in origins if place.side == "before"]
    return paths


def at_fault(fault: Fault) -> list[str]:
    """Their names in the outermost graph, where a branch stands for all its nodes."""
    return list(dict.fromkeys(path.partition("/")[0] for path in paths_at_fault(fault)))


def edited(rerun: Analysis) -> list[str]:
    """The names of the nodes that the pass changed or removed, then of those that it rewired."""
    diff = rerun.diff(0)
    names = [diff.sources[name] for name in diff.changed]
    names += diff.removed
    names += [branch.before for branch in diff.subdiffs if branch.diff and branch.before]
    names += [diff.sources[name] for name in diff.rewired]
    names += [diff.sources[edge.source] for edge in diff.added_edges if edge.source in diff.sources]
    return list(dict.fromkeys(names))
