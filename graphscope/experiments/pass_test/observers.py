"""What is looked at inside a run of a draft, to tell whether the draft is sound."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from graphscope.execute import operators
from graphscope.execute.copies import Copies
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.freeze import freeze
from graphscope.execute.inputs import Inputs
from graphscope.execute.isolation import isolated
from graphscope.execute.run import run

_FLOAT_SHARES = (1e-3, 1e-5)
"""Of the largest result. The first leaves room for a rewrite that only approximates."""
_HALF_SHARES = (3e-2, 1e-2)
_QUANTIZED_SHARES = (2e-2, 5e-3)


@dataclass(frozen=True, slots=True)
class Results:
    """What a tolerance has to fit."""

    largest: float
    has_nan: bool
    has_floats: bool
    has_halves: bool
    step: float
    """The largest scale of a dequantize, or 0."""

    def tolerances(self, is_quantized: bool) -> list[str]:
        """As the keywords of `assert_close`, the widest first."""
        nan = ", equal_nan=True" if self.has_nan else ""
        if not self.has_floats and not is_quantized:
            return [""]
        if is_quantized:
            shares = _QUANTIZED_SHARES
            least = self.step if self.has_floats else 1.0
        else:
            shares, least = (_HALF_SHARES if self.has_halves else _FLOAT_SHARES), 0.0
        limits = [_rounded_up(max(share * (self.largest or 1), least)) for share in shares]
        return [f", rtol=0, atol={limit:g}{nan}" for limit in dict.fromkeys(limits)]


def _rounded_up(number: float) -> float:
    """To one digit."""
    unit = 10.0 ** math.floor(math.log10(number))
    return float(f"{(math.floor(number / unit) + 1) * unit:.1g}")


def results_of(module: fx.GraphModule, expected: Any) -> Results:
    tensors = [leaf.detach() for leaf in pytree.tree_leaves(expected) if torch.is_tensor(leaf)]
    floats = [tensor for tensor in tensors if tensor.is_floating_point() or tensor.is_complex()]
    largest = 0.0
    for tensor in floats or tensors:
        sizes = tensor.abs().double() if tensor.is_complex() else tensor.double().abs()
        # A mask's lowest float is no measure of the other elements.
        sizes = sizes[sizes < 1e30]
        largest = max(largest, float(sizes.max()) if sizes.numel() else 0.0)
    steps = [0.0]
    for node in module.graph.output_node().all_input_nodes:
        is_dequantize = operators.dequantizes(operators.unwrapped(node.target))
        if is_dequantize and isinstance(node.args[1], float):
            steps.append(node.args[1])
    return Results(
        largest=largest,
        has_nan=any(bool(tensor.isnan().any()) for tensor in floats),
        has_floats=bool(floats),
        has_halves=any(tensor.itemsize <= 2 for tensor in floats),
        step=max(steps),
    )


def runs_as_meant(module: fx.GraphModule, inputs: tuple[Any, ...], call: Callable[[], Any]) -> bool:
    """Whether `call` gives what a value check does, which knows the backends' ops and meta.

    It is also true if neither can run the graph, for a cause other than a kernel that is missing.
    """
    try:
        with isolated():
            graph = freeze(module.graph, module, (), Copies())
            meant = run(graph, Inputs(inputs, {})).outputs
    except UnrunnableError:
        meant = None
    try:
        given = pytree.tree_leaves(call())
    except Exception as error:  # noqa: BLE001 - the graph may be broken in any way
        return meant is None and not isinstance(error, NotImplementedError)
    return meant is not None and len(given) == len(meant) and all(map(_is_near, given, meant))


def _is_near(given: Any, meant: Any) -> bool:
    if not torch.is_tensor(given) or not torch.is_tensor(meant):
        return bool(given == meant)
    if given.shape != meant.shape or given.is_floating_point() != meant.is_floating_point():
        return False
    ours, theirs = given.detach().double().nan_to_num(), meant.double().nan_to_num()
    largest = float(theirs.abs().max()) if theirs.numel() else 0.0
    limit = max(_QUANTIZED_SHARES[0] * largest, 0 if meant.is_floating_point() else 1)
    return bool(((ours - theirs).abs() <= limit).all())


def targets_of(module: fx.GraphModule) -> list[str]:
    return [str(node.target) for node in module.graph.nodes if node.op == "call_function"]
