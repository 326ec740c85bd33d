"""What the value checks keep of a step while it runs."""

from dataclasses import dataclass, field
from typing import Any

from graphscope.capture.steps.instrument import Call
from graphscope.verify.values.state import CheckedMethod, State


@dataclass(eq=False)
class CheckedStep:
    call: Call
    exported: list[Any]
    """The live ExportedPrograms that may hold its graph's weights."""
    was_given_a_graph: bool
    before: dict[str | None, State] = field(default_factory=dict)
    """By the name of the method."""
    after: dict[str | None, State] = field(default_factory=dict)
    """Likewise, once it has ended, for each method that it was given."""
    input_paths: list[tuple[Any, ...]] = field(default_factory=list)
    """For an export of a graph, what each of that graph's inputs is in a call."""
    values: dict[State, dict[str, Any]] = field(default_factory=dict)
    """The nodes' values, once a delegate inside this step has needed its inputs."""
    reached: dict[CheckedMethod, State] = field(default_factory=dict)
    """The last graph to which its children led from `before`, each keeping the results."""

    def leads_to(self, state: State) -> bool:
        """Whether its children led to `state` without any of them changing the results."""
        given = (before for before in self.before.values() if before.method is state.method)
        last = self.reached.get(state.method) or next(given, None)
        return last is not None and last.computes_as(state)
