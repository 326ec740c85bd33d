"""What the two sides of a comparison are called."""

from typing import NamedTuple

from graphscope.analysis.reports.parts import Side


class Sides(NamedTuple):
    a: Side
    b: Side

    @property
    def names(self) -> tuple[str, str]:
        return self.a.name, self.b.name

    def place(self, is_in_a: bool) -> str:
        return self.a.place if is_in_a else self.b.place


A_AND_B = Sides(Side("before", "A", "in A", "of A"), Side("after", "B", "in B", "of B"))
BEFORE_AND_AFTER = Sides(
    Side("before", "before", "before", "before"), Side("after", "after", "after", "after")
)
