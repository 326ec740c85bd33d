"""Sums up a node's tensors on both sides of a kept step as plain data, for the inspector."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.analysis.diff.counterparts import Pair
from graphscope.analysis.quant import QuantArgs, quant_args
from graphscope.capture.snapshot.value_types import type_of
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.isolation import isolated
from graphscope.execute.meta import carried_by, meaningful_keys
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.experiments.rerun.value_difference import blocks, difference
from graphscope.experiments.rerun.values import NodeValue, node_value
from graphscope.model import Node, short_dtype, with_dim_order
from graphscope.model.node_values import (
    ComparedTensors,
    Histogram,
    NodeValues,
    TensorDifference,
    TensorSummary,
)
from graphscope.verify.rounding.closeness import as_numbers
from graphscope.verify.values.state import State

BINS = 40
_MASK = -1e4
"""An attention mask is at least this far below zero."""
_MASK_GAP = 100
"""It is also this many times as far from zero as the other elements."""


@dataclass(frozen=True, eq=False)
class Result:
    """One of the values that a node gave."""

    type: str
    numbers: torch.Tensor | None
    quant: Sequence[QuantArgs] = ()
    """Those that its node states for its output."""
    remark: str = ""


def summarized_values(kept: KeptStep, paths: Pair) -> NodeValues:
    results: dict[str, list[Result]] = {"before": [], "after": []}
    notes: dict[str, list[str]] = {}
    failures = []
    sides = (("before", kept.before, paths.before), ("after", kept.after, paths.after))
    with isolated():
        for side, state, path in sides:
            if path is None:
                continue
            try:
                found = node_value(state, path)
            except UnrunnableError as error:
                failures.append(f"No value {side}: {error}")
                continue
            assert state is not None
            node, quant = _node_and_quant(state, path)
            results[side] = [result_of(leaf, quant) for leaf in pytree.tree_leaves(found.value)]
            for note in _notes(found, node):
                notes.setdefault(note, []).append(side)
        pairs = zip_longest(results["before"], results["after"])
        compared = tuple(compare(old, new) for old, new in pairs)
    sentences = (f"{' and '.join(where).capitalize()}, {note}." for note, where in notes.items())
    inputs = kept.call.inputs
    inputs_name = inputs.name if isinstance(inputs, Inputs) else ""
    return NodeValues(compared, tuple(sentences), tuple(failures), inputs_name)


def _node_and_quant(state: State, path: str) -> tuple[Node, list[QuantArgs]]:
    located = state.snapshot.locate(path)
    assert located is not None
    graph, node = located
    return node, [args for args in quant_args(node, graph) if args.role == "output"]


def _notes(found: NodeValue, node: Node) -> Iterator[str]:
    if not found.is_taken:
        yield "the inputs do not take this branch. This is what it would give"
    if found.runs > 1:
        yield f"it runs {found.runs:,} times. This is its first value"
    for key in carried_by(node, meaningful_keys()):
        yield f"its meta[{key!r}] was not applied"


def result_of(value: Any, quant: Sequence[QuantArgs] = ()) -> Result:
    is_complex = torch.is_tensor(value) and value.is_complex()
    remark = "the real and imaginary parts are a last dimension" if is_complex else ""
    return Result(with_dim_order(type_of(value)), _readable_numbers(value), quant, remark)


def _readable_numbers(value: Any) -> torch.Tensor | None:
    try:
        numbers = as_numbers(value)
        if numbers is not None:
            next(blocks(numbers), None)
    except RuntimeError:  # A nested tensor, or a packed type such as two float4 in a byte.
        return None
    return numbers


def compare(before: Result | None, after: Result | None) -> ComparedTensors:
    found: TensorDifference | str | None = None
    if before and after and before.numbers is not None and after.numbers is not None:
        if before.numbers.is_floating_point() != after.numbers.is_floating_point():
            before, after = _dequantized(before), _dequantized(after)
        assert before.numbers is not None
        assert after.numbers is not None
        found = difference(before.numbers, after.numbers)
    old = None if before is None else _summary(before)
    new = None if after is None else _summary(after)
    return ComparedTensors(old, new, _histogram((before, after), (old, new)), found)


def _dequantized(result: Result) -> Result:
    """As the real numbers that it stands for, if its node states one scale for its type."""
    assert result.numbers is not None
    if result.numbers.is_floating_point():
        return result
    for args in result.quant:
        scale, zero_point = args.scale, args.zero_point
        is_of_its_type = args.dtype == short_dtype(str(result.numbers.dtype))
        if is_of_its_type and isinstance(scale, float) and isinstance(zero_point, int):
            numbers = (result.numbers.float() - zero_point) * scale
            remark = f"dequantized with scale {scale:.4g} and zero point {zero_point}"
            return replace(result, numbers=numbers, remark=remark)
    return result


def _summary(result: Result) -> TensorSummary:
    if result.numbers is None:
        return TensorSummary(result.type)
    count = result.numbers.numel()
    extremes: list[float] = []
    finite_count = nans = 0
    share_of_mean = 0.0
    for block in blocks(result.numbers):
        finite = _finite(block)
        if len(finite) < block.numel():
            nans += int(block.isnan().sum())
        finite_count += len(finite)
        if len(finite) > 0:
            extremes += [bound.item() for bound in finite.aminmax()]
            share_of_mean += float((finite.double() / count).sum())
    return TensorSummary(
        result.type,
        count,
        least=min(extremes, default=None),
        greatest=max(extremes, default=None),
        mean=share_of_mean * (count / finite_count) if finite_count else None,
        nans=nans,
        infinities=count - finite_count - nans,
        remark=result.remark,
    )


def _finite(block: torch.Tensor) -> torch.Tensor:
    # A sum takes a fraction of the time of a mask.
    return block.flatten() if block.sum().isfinite() else block[block.isfinite()]


def _histogram(
    results: Sequence[Result | None], summaries: Sequence[TensorSummary | None]
) -> Histogram | None:
    """None if there are no two different numbers to draw."""
    sides = [None if result is None else result.numbers for result in results]
    tensors = [numbers for numbers in sides if numbers is not None]
    ranges = [(summary.least, summary.greatest) for summary in summaries if summary]
    bounds = [bound for both in ranges for bound in both if bound is not None]
    if len(set(bounds)) < 2:
        return None
    low, high = min(bounds), max(bounds)
    of_integers = not any(tensor.is_floating_point() for tensor in tensors)
    if of_integers:
        # Bins of unequal numbers of integers would draw a pattern that is not in the data.
        width = math.ceil((high - low + 1) / BINS)
        edges: Sequence[float] = range(int(low), int(high) + width + 1, width)
    else:
        low = _above_mask(tensors, low, high)
        edges = [low * (1 - step / BINS) + high * (step / BINS) for step in range(BINS + 1)]
    counts = [[0] if numbers is None else _counts(numbers, edges) for numbers in sides]
    before, after = (tuple(side[1:]) if any(side) else () for side in counts)
    return Histogram(tuple(edges), before, after, of_integers, sum(side[0] for side in counts))


def _above_mask(tensors: Sequence[torch.Tensor], low: float, high: float) -> float:
    """The least element that is no mask, beside which all others would fall into one bin."""
    if low > _MASK:
        return low
    next_low = high
    for tensor in tensors:
        for block in blocks(tensor):
            others = block[block > 0.9 * low]
            if len(others) > 0:
                next_low = min(next_low, float(others.min()))
    is_mask = next_low < high and _MASK_GAP * max(-next_low, high) < -low
    return next_low if is_mask else low


def _counts(numbers: torch.Tensor, edges: Sequence[float]) -> list[int]:
    """First of the elements below all bins, and then of each bin."""
    counts = torch.zeros(len(edges), dtype=torch.int64)
    for block in blocks(numbers):
        counts += torch.bincount(_bins(_finite(block), edges), minlength=len(edges))
    return counts.tolist()


def _bins(values: torch.Tensor, edges: Sequence[float]) -> torch.Tensor:
    """For each value, how many bins begin at or below it."""
    if isinstance(edges, range):
        return torch.bucketize(values, torch.tensor(edges[:-1], dtype=values.dtype), right=True)
    # The range of the largest floats is itself out of range, and half of it is not.
    low, high = edges[0] / 2, edges[-1] / 2
    shares = (values.double() / 2 - low) / max(high - low, math.ulp(0))
    return (shares * BINS + 1).clamp(0, BINS).long()
