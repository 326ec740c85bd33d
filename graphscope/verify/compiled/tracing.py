"""Follows AOTAutograd, whose graphs have other inputs and outputs than those that it is given."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from graphscope.analysis.lineage import names_by_id, origins
from graphscope.capture.steps.instrument import Call, Live
from graphscope.execute.errors import UnrunnableError
from graphscope.model import Check, Graph
from graphscope.model.traits import SPLITS, TRACES
from graphscope.verify.compiled.arguments import Arguments, Modes
from graphscope.verify.compiled.examples import arguments_of
from graphscope.verify.compiled.graph_copy import GraphCopy
from graphscope.verify.compiled.joint import Joint, check_tracing
from graphscope.verify.compiled.launch import run_confined
from graphscope.verify.compiled.split import Split, check_split
from graphscope.verify.compiled.verdict import not_checked
from graphscope.verify.values.examples import comparable


class TracingChecks:
    """For one graph, from the step that traces it to the step that splits it."""

    def __init__(self, before: Live, examples: Mapping[int, Any]) -> None:
        self._snapshot = before.snapshot
        self._examples = examples
        self._modes = Modes.current()
        self._source = GraphCopy(before.target)
        self._joint: GraphCopy | None = None

    def splits(self, before: Live) -> None:
        """A partitioner edits the joint graph."""
        self._joint = GraphCopy(before.target)

    def closed(self, call: Call, after: Live, result: Any) -> list[Check]:
        if TRACES in call.traits and result is not None:
            return self._check_tracing(call, after)
        if SPLITS in call.traits and call.kind == "round":
            return self._check_split(call, result)
        return []

    def _check_tracing(self, call: Call, after: Live) -> list[Check]:
        if comparable(self._snapshot, after.snapshot):
            return []  # It is checked as any pass is.
        graph, made_from = GraphCopy(after.target), _made_from(self._snapshot, after)

        def work(owed: Check, given: Arguments) -> Check:
            return check_tracing(owed, self._source, Joint(graph, given), made_from)

        return [self._check(call, work)]

    def _check_split(self, call: Call, result: Any) -> list[Check]:
        if (joint := self._joint) is None:
            return []
        forward, backward = map(GraphCopy, result[:2])

        def work(owed: Check, given: Arguments) -> Check:
            split = Split(Joint(joint, given), forward, backward, call.kwargs["num_fwd_outputs"])
            return check_split(owed, split)

        return [self._check(call, work)]

    def _check(self, call: Call, work: Callable[[Check, Arguments], Check]) -> Check:
        owed = Check(call.index, "values", "not checked", inputs="the example")
        try:
            self._source.require_local()
            given = arguments_of(self._source, self._snapshot, self._examples, self._modes)
            return run_confined(partial(work, owed, given), given.tensors)
        except UnrunnableError as error:
            return not_checked(owed, error)


def _made_from(source: Graph, traced: Live) -> dict[str, list[str]]:
    """For each name in `source`, those of the nodes that were traced from it, in order."""
    names = names_by_id(source)
    made: dict[str, list[str]] = defaultdict(list)
    for id_, name in names_by_id(traced.snapshot).items():
        for origin in origins((id_,), traced.lineage, names):
            made[names[origin]].append(name)
    return made
