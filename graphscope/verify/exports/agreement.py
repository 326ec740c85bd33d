"""Runs the eager model and an exported program on the same inputs, from the same state."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from graphscope.capture.frontends.failed_export.call import Dimension
from graphscope.verify.exports.attempt import note_progress
from graphscope.verify.exports.other_inputs import OtherInput


class NoFixError(Exception):
    """Its message says, in graphscope's own words, why no fix is offered."""


class Model:
    """The child's copy of the user's module. A program exported from it shares its buffers."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self._buffers = [
            (owner, name, buffer, buffer.detach().clone())
            for owner in module.modules()
            for name, buffer in owner.named_buffers(recurse=False)
        ]

    def eager(self, given: OtherInput) -> list[Any]:
        return self.run(self._module, given)

    def run(self, function: Callable[..., Any], given: OtherInput) -> list[Any]:
        """The results, and then the inputs as it left them."""
        note_progress()
        args, kwargs = pytree.tree_map_only(torch.Tensor, _copy, (given.args, dict(given.kwargs)))
        torch.manual_seed(0)
        try:
            with torch.no_grad():
                results = pytree.tree_leaves((function(*args, **kwargs), args, kwargs))
            return list(pytree.tree_map_only(torch.Tensor, _copy, results))
        finally:
            self._restore()

    def _restore(self) -> None:
        for owner, name, buffer, contents in self._buffers:
            buffer.data = contents.clone()
            owner._buffers[name] = buffer


def agreeing(
    model: Model,
    program: ExportedProgram,
    inputs: Iterable[OtherInput],
    dynamic: Sequence[Dimension],
) -> int:
    """On how many inputs the two agree. One that the model itself refuses does not count."""
    exported = program.module()
    agreed = []
    refused = []
    for given in inputs:
        try:
            expected = model.eager(given)
        except Exception:  # noqa: BLE001
            continue
        try:
            results = model.run(exported, given)
        except Exception:  # noqa: BLE001
            refused.append(given.words)
            continue
        if len(results) != len(expected) or not all(map(_is_close, results, expected)):
            raise NoFixError(f"its results are not the eager model's with {given.words}")
        agreed.append(given)
    if refused:
        count = f"{len(refused)} of {len(refused) + len(agreed)}"
        raise NoFixError(f"it refuses {count} inputs that the model takes, first with {refused[0]}")
    for dimension in dynamic:
        if dimension.hint != "AUTO" and not any(dimension in given.resized for given in agreed):
            raise NoFixError(f"the model took no other size of {dimension.name} to try it on")
    if len(agreed) < 2:
        raise NoFixError("the model took no other input to try it on")
    return len(agreed)


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()


def _is_close(result: Any, expected: Any) -> bool:
    """Both run the same ops, so torch's own tolerances do."""
    if not isinstance(expected, torch.Tensor | int | float):
        return not isinstance(expected, str | None) or bool(result == expected)
    try:
        torch.testing.assert_close(result, expected, equal_nan=True)
    except (AssertionError, TypeError):
        return False
    return True
