"""What an explorer or a standalone page shows."""

from dataclasses import dataclass

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.reports.tables import Table, round_name
from graphscope.model import Finding, Step


@dataclass(frozen=True, slots=True, eq=False)
class Content:
    """A lone snapshot or diff, and a comparison of two traces, come as made-up recordings."""

    analysis: Analysis
    start: int | None = None
    """The step to open on; None opens on the first error, else on a telling step."""
    tree: bool = True
    """False for a lone snapshot or diff: one step, so no tree, slider, history or tables."""
    sides: tuple[str, str] = ("Before", "After")
    tables: tuple[Table, ...] | None = None
    """Given for a comparison, in place of the analysis's own; it then has no history either."""

    one_sided: frozenset[int] = frozenset()
    """The steps of a comparison that only one trace has: each shows its own before and after."""

    @property
    def has_history(self) -> bool:
        """Whether the steps are those of one real lowering."""
        return self.tree and self.tables is None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.analysis.findings if self.has_history else ()

    def sides_of(self, step: Step) -> tuple[str, str]:
        return ("Before", "After") if step.index in self.one_sided else self.sides

    def label(self, step: Step) -> str:
        """A step's name in the tree, where the round above it already names the partitioner."""
        if step.kind == "round":
            return round_name(step)
        if step.kind == "tagging":
            return "tagging" if self.has_history else f"tagging · {step.name}"
        if step.kind == "query" and self.has_history:
            return step.name.partition(".")[2] or step.name
        if step.kind == "preprocess" and step.tag:
            made = step.delegate if self.has_history else None
            return f"{step.tag} → {made or step.name}"
        return step.name
