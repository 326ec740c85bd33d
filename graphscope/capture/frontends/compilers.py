"""Records a call of one of torch's compilers, whoever makes it, and a hit in its cache."""

from typing import Any

import torch

from graphscope.capture.hooks.hook import Hooked
from graphscope.capture.snapshot.constants import is_real
from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.programs import find_method
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Remark
from graphscope.model.step import CACHE_HIT

_TO_SEE_THE_PASSES = (
    "To see the passes, set torch._inductor.config.fx_graph_cache = False, and call "
    "torch.compiler.reset() before you record."
)


class Compiler:
    """The context of a step in which torch's own compilers run on the step's graph."""


def place_of(tree: StepTree, target: Any) -> tuple[str, ...] | None:
    """The subgraphs that lead to it from the running step's graph; None if it is no part."""
    live, parent = live_graph_of(target), tree.innermost
    found = find_method(live, parent.methods, tree.lineage) if live and parent else None
    return found and found[1]


def examples_of(tree: StepTree, module: Any, inputs: Any) -> dict[int, Any]:
    """By the id of its placeholder, each input that has a value."""
    pairs = zip(module.graph.find_nodes(op="placeholder"), inputs or (), strict=False)
    return {
        tree.lineage.id_of(node): value
        for node, value in pairs
        if is_real(value) or not isinstance(value, torch.Tensor)
    }


def begin_compiler(tree: StepTree, call: Hooked) -> OpenCall | None:
    """The compilers call each other. Only the outermost is a step, and one on a piece."""
    parent, place = tree.innermost, place_of(tree, call.target)
    whole, name = place == (), f"{call.name} ({'/'.join(place)})" if place else call.name
    if call.target is None or (whole and parent and isinstance(parent.context, Compiler)):
        return None
    # It hands its last graph on only where the enclosing step does nothing else with that.
    goes_on = whole and parent is not None and (parent.watched or bool(tree.around(Compiler)))
    inputs = next((each for each in call.values if isinstance(each, list | tuple)), ())
    examples = examples_of(tree, call.target, inputs) if not goes_on else {}
    opened = call.step(name, "stage", apart=not goes_on, context=Compiler(), examples=examples)
    return tree.open(opened)


def begin_cache_lookup(tree: StepTree, call: Hooked) -> OpenCall | None:
    """AOTAutograd's cache asks Inductor's in turn, which is no second hit."""
    if (parent := tree.innermost) is None or len(parent.methods) != 1:
        return None
    whose = "AOTAutograd's" if call.name.startswith("AOT") else "Inductor's"
    (method,) = parent.methods

    def returned(result: Any) -> None:
        if (result[0] if isinstance(result, tuple) else result) is not None:
            hit = OpenCall(name=CACHE_HIT, kind="pass", methods=[method.inner()])
            reason = (
                f"The compiled code came from {whose} cache, so the remaining passes did not run."
            )
            step = tree.insert(hit, method.graph)
            tree.remark(step.index, Remark(CACHE_HIT, reason, detail=_TO_SEE_THE_PASSES))

    return tree.aside(OpenCall(opaque=True, returned=returned))
