"""Reads what a method needs in order to load and run: its kernels, and its inputs."""

from collections import defaultdict

from graphscope.formats.pte.installed import installed
from graphscope.formats.pte.places import Places
from graphscope.formats.pte.program import PteMethod, Tensor, Value, ValueList
from graphscope.model.pte import KERNEL, Input, KernelNeed


def kernels_of(method: PteMethod) -> tuple[KernelNeed, ...]:
    arguments: dict[str, set[int]] = defaultdict(set)
    for call in method.calls:
        if call.kind == KERNEL:
            arguments[call.operator].update(call.args)
    needs = []
    for operator, numbers in arguments.items():
        values = (method.values[number] for number in method.spread(tuple(numbers)))
        dtypes = {value.dtype for value in values if isinstance(value, Tensor)}
        needs.append(KernelNeed(operator, installed().library_of(operator), tuple(sorted(dtypes))))
    return tuple(needs)


def inputs_of(method: PteMethod, places: Places) -> tuple[Input, ...]:
    return tuple(
        _input(places.values.get(number, places.output), method.values[number])
        for number in method.inputs
    )


def _input(path: str, value: Value) -> Input:
    if isinstance(value, Tensor):
        return Input(path, value.dtype, value.shape, value.dim_order, value.dynamic)
    if isinstance(value, int | float):
        return Input(path, type(value).__name__, value=str(value))
    if isinstance(value, ValueList | tuple):
        return Input(path, "list")
    # A string is the user's text, which a trace without source must not hold.
    return Input(path, "None" if value is None else "str")
