"""Notes the passes whose result is thrown away: what follows them gets the graph they were given.

A pass's `modified` flag cannot tell this. It is often wrong, and only some pass managers heed it.
"""

from graphscope.capture.steps.draft import Draft
from graphscope.model import Graph, Step
from graphscope.model.traits import DISCARDED, SAYS_UNMODIFIED


class Discards:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.said_unmodified: set[int] = set()
        """The passes that returned `modified=False`."""

    def ended(self, index: int, result: object) -> None:
        if getattr(result, "modified", None) is False:
            self.said_unmodified.add(index)

    def goes_on_with(
        self, graph: Graph, method: str | None, parent: int | None, since: int
    ) -> bool:
        """Whether the last passes under `parent` left nothing in `graph`. If so, it marks them.

        Only the steps from `since` on are looked at.
        """
        passes: list[Step] = []
        for index in reversed(range(since, len(self._draft.steps))):
            step = self._draft.steps[index]
            if step.parent != parent or step.method != method:
                continue
            if step.kind != "pass" or step.error or step.before is None or step.after is None:
                return False
            if step.after is graph or (step.before is not graph and _same_code(step.after, graph)):
                return False
            passes.append(step)
            if _same_code(step.before, graph):
                self._mark(passes)
                return True
        return False

    def _mark(self, passes: list[Step]) -> None:
        for step in passes:
            traits = [*step.traits, DISCARDED]
            if step.index in self.said_unmodified:
                traits.append(SAYS_UNMODIFIED)
            self._draft.amend(step.index, traits=tuple(dict.fromkeys(traits)))


def _same_code(first: Graph, second: Graph) -> bool:
    """True of a graph and its copy. It takes no diff, since it is asked between passes."""
    if first is second:
        return True
    if len(first.nodes) != len(second.nodes) or first.subgraphs.keys() != second.subgraphs.keys():
        return False
    for old, new in zip(first.nodes, second.nodes, strict=True):
        if (old.target, old.args, old.kwargs) != (new.target, new.args, new.kwargs):
            return False
    return all(_same_code(graph, second.subgraphs[name]) for name, graph in first.subgraphs.items())
