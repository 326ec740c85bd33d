"""Records a call of one of torch's compilers, whoever makes it, and a hit in its cache."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from graphscope.capture.hooks.hook import Hook, HookedCall
from graphscope.capture.snapshot.constants import is_real
from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.programs import TrackedGraph, find_place
from graphscope.capture.steps.requests import CallRequest, Request, StepRequest
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Remark
from graphscope.model.step import CACHE_HIT

_TO_SEE_THE_PASSES = (
    "To see the passes, set torch._inductor.config.fx_graph_cache = False, and call "
    "torch.compiler.reset() before you record."
)


class Compiler(Handler):
    """Marks a step in which torch's own compilers run on the step's graph."""


def branch_of(tree: StepTree, target: Any) -> tuple[str, ...] | None:
    """The subgraphs that lead to it from the running step's graph; None if it is no part."""
    live = live_graph_of(target)
    outer_step = tree.calls.innermost
    if live is None or outer_step is None:
        return None
    place = find_place(live, outer_step.graphs, tree.lineage)
    return None if place is None else place.branch


def examples_of(tree: StepTree, module: Any, inputs: Any) -> dict[int, Any]:
    """By the id of its placeholder, each input that has a value."""
    examples = {}
    placeholders = module.graph.find_nodes(op="placeholder")
    for node, value in zip(placeholders, inputs or (), strict=False):
        if is_real(value) or not isinstance(value, torch.Tensor):
            examples[tree.lineage.id_of(node)] = value
    return examples


def begin_compiler(tree: StepTree, call: HookedCall) -> Request | None:
    """The compilers call each other. Only the outermost is a step, and one that gets a subgraph."""
    target = call.find_target()
    if target is None:
        return None
    outer_step = tree.calls.innermost
    branch = branch_of(tree, target)
    name = f"{call.name} ({'/'.join(branch)})" if branch else call.name
    if outer_step is not None and branch == ():
        if tree.calls.directly_in(Compiler):
            return None
        # These steps do nothing more with the graph, so they go on with what the compiler leaves.
        if outer_step.shows_own_edits or tree.calls.around(Compiler):
            return call.step(name, "stage", handler=Compiler())
    inputs = next((value for value in call.values if isinstance(value, list | tuple)), ())
    examples = examples_of(tree, target, inputs)
    return call.step(name, "stage", handler=Compiler(), own_program=True, examples=examples)


@dataclass(frozen=True, slots=True)
class Cache:
    compiler: str
    is_hit: Callable[[Any], bool]
    """Given the result of a lookup."""

    def hook(self, module: str, path: str) -> Hook:
        """The row for the static method that looks a graph up."""
        return Hook(module, path, self._begin_lookup, of_class=True)

    def _begin_lookup(self, tree: StepTree, call: HookedCall) -> Request | None:
        """AOTAutograd's cache asks Inductor's in turn, which is no second hit."""
        outer_step = tree.calls.innermost
        if outer_step is None or len(outer_step.graphs) != 1:
            return None
        return CallRequest(_Lookup(tree, self, outer_step.graphs[0]), hides_inner_calls=True)


@dataclass(eq=False)
class _Lookup(Handler):
    tree: StepTree
    cache: Cache
    graph: TrackedGraph

    def returned(self, result: Any) -> None:
        if not self.cache.is_hit(result):
            return
        request = StepRequest(CACHE_HIT, "pass")
        step = self.tree.add_ended_step(request, self.graph.for_inner_step(), self.graph.snapshot)
        reason = (
            f"The compiled code came from {self.cache.compiler}'s cache, "
            "so the remaining passes did not run."
        )
        self.tree.draft.add_remark(step.index, Remark(CACHE_HIT, reason, detail=_TO_SEE_THE_PASSES))
