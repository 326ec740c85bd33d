"""The result of running, or inferring the types of, the graph that a step left."""

from dataclasses import dataclass
from typing import Literal

from graphscope.model.value_types import ValueType


@dataclass(frozen=True, slots=True)
class Check:
    step: int
    kind: Literal["values", "runtime", "types", "eager", "final"]
    """`eager` sets the first graph against the eager model, and `final` what really runs."""
    outcome: Literal["same", "differs", "quantized", "not checked"]
    detail: str = ""
    """For `not checked` the reason; else what was seen. These are graphscope's own words."""
    nodes: tuple[str, ...] = ()
    """Paths in the step's `after`.

    For `values`, what the step changed, where a node that it dropped is a path in its `before`; for
    `runtime`, the delegate's call, or nothing for a whole method; for `types`, the stale nodes,
    with a line of `detail` for each. With a `cause`, the inputs or buffers that it is about.
    """
    error: float | None = None
    """The largest absolute difference."""
    sqnr: float | None = None
    """In decibels."""
    secondary: bool = False
    """Another check settles it: it repeats an inner step's, or an outer step came out the same."""
    outputs: tuple[ValueType | None, ...] = ()
    """For `types`, the inferred type of each of the graph's outputs; None where unknown."""
    first: str | None = None
    """For `runtime`: the path of the first op that differs, or of the one that was refused."""
    refused: bool = False
    """It differs in that it gave no result at all: it was refused, crashed or did not end."""
    part: str = ""
    """For `runtime`, what was run: `method forward`, `delegate lowered_module_0`."""
    said: str = ""
    """Words from outside: the message of an op's exception, or what the runtime logged."""
    difference: str = ""
    """For `not checked`, a difference that was measured and that the reason may explain."""
    method: str | None = None
    """The one that was run, if the step's graph has several."""
    inputs: str = ""
    """What it ran on, in graphscope's own words: `the example`, `batch 2 of data=`."""
    node_detail: str = ""
    """For `values`, a sentence on what the step changed, with that node's own error.

    For `eager`, a sentence on the inputs that export has fused. With the cause `guard`, that guard.
    """
    since: int | None = None
    """Where it spans steps that could not be checked one by one, the first of them."""
    cause: Literal["guard", "buffer", "strides", "unused"] | None = None
    """The hazard that it is about. It stands beside the check of its link.

    `guard`: the file takes a call that export ruled out. `buffer`: it lacks a buffer's contents.
    `strides`: an input lies otherwise than it expects.
    `unused`: some of the user's inputs were not run.
    """
    in_pytorch: bool = False
    """For `final`: the last graph that runs in PyTorch stood in for the program."""
    example_sqnr: float | None = None
    """For a `final` check that is `quantized`: as `sqnr`, but on the export's example alone."""

    @property
    def description(self) -> str:
        """All that there is to say of it, as one phrase."""
        text = ": ".join(words for words in (self.part, self.detail, self.said) if words)
        return f"{text} ({self.difference})" if self.difference else text
