"""What the user asks of `gs.improve`, checked before anything is lowered."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import nn
from torch.export import ExportedProgram

from graphscope.analysis.facts.fixes import written_accuracy
from graphscope.analysis.wording import listed
from graphscope.execute.inputs import Inputs, copied, described, holds_nan
from graphscope.execute.parameters import positional_names
from graphscope.experiments.copier import Copier
from graphscope.experiments.improve.signature import Signature
from graphscope.experiments.trial import Lower
from graphscope.model import GraphscopeError
from graphscope.verify.calls.given import read_batches

Program: TypeAlias = ExportedProgram | Mapping[str, ExportedProgram] | nn.Module
Metric: TypeAlias = Callable[[Any], object]

MOST_BATCHES = 1024
_MOST_BYTES = 1 << 30


@dataclass(frozen=True, eq=False)
class Problem:
    program: Program
    """The user's own. Only its copies are run or lowered."""
    lower: Lower
    batches: tuple[Inputs, ...]
    """All of `data`, as it was given. Without any, each method is run on its example."""
    target: float | None
    metric: Metric | None
    float_value: float | None = None
    """What the metric gives for the program itself."""

    def written(self, accuracy: float) -> str:
        return written_accuracy(accuracy, by_metric=self.metric is not None)

    def program_copy(self) -> Program:
        return Copier().copy(self.program)

    @property
    def positional_names(self) -> tuple[str, ...]:
        return positional_names(self.program) if isinstance(self.program, nn.Module) else ()


def checked_problem(
    program: object, lower: object, data: object, target: object, metric: object
) -> Problem:
    """Raises a GraphscopeError that says what does not fit."""
    given = _checked_program(program)
    if not callable(lower):
        raise GraphscopeError(f"lower must be a function of the program, not {_a(lower)}")
    if metric is not None and not callable(metric):
        raise GraphscopeError(f"metric must be a function of a module, not {_a(metric)}")
    if metric is not None and isinstance(given, Mapping):
        raise GraphscopeError("a metric takes one module, so it needs one program, not a dict")
    wanted = None if target is None else _checked_target(target)
    batches = _checked_batches(data)
    if isinstance(given, nn.Module):
        _require_module_takes(Copier().copy(given), batches)
    else:
        _require_programs_take(given if isinstance(given, Mapping) else {"": given}, batches)
    if metric is None:
        return Problem(given, lower, batches, wanted, None)
    twin: Any = Copier().copy(given)
    module = twin.module() if isinstance(twin, ExportedProgram) else twin
    float_value = metric_value(metric, _FloatModule(module))
    if wanted is None:
        raise GraphscopeError(
            f"a metric needs a target, the least value that you want of it. "
            f"It gives {written_accuracy(float_value, by_metric=True)} for the model in float."
        )
    return Problem(given, lower, batches, wanted, metric, float_value)


class _FloatModule(nn.Module):
    """Like the modules that the metric gets later, it can be called, and `eval()` does nothing."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._call = module.__call__

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)


def metric_value(metric: Metric, module: object) -> float:
    """Raises a GraphscopeError if the metric raises, or gives no number."""
    try:
        with torch.no_grad():
            value = metric(module)
    except Exception as error:
        raise GraphscopeError(f"metric(module) raised {error_text(error)}") from error
    number = _as_number(value)
    if number is None:
        shown = "NaN" if _is_nan(value) else _a(value)
        raise GraphscopeError(
            f"metric(module) must return one number, of which more is better, not {shown}"
        )
    return number


def error_text(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__


def _as_number(value: object) -> float | None:
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or _is_nan(value):
        return None
    return float(value)


def _is_nan(value: object) -> bool:
    if isinstance(value, torch.Tensor):
        return value.numel() == 1 and bool(value.isnan())
    return isinstance(value, numbers.Real) and math.isnan(value)


def _a(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"a tensor of size {list(value.shape)}"
    if value is None:
        return "None"
    name = type(value).__name__
    return f"an {name}" if name[0].lower() in "aeio" else f"a {name}"


def _checked_target(target: object) -> float:
    number = _as_number(target)
    if number is None or not math.isfinite(number):
        raise GraphscopeError(f"target must be a finite number, such as 20 for dB, not {target!r}")
    return number


def _checked_program(program: object) -> Program:
    if isinstance(program, ExportedProgram | nn.Module):
        return program
    expected = "improve takes an ExportedProgram, a dict of them by method, or an nn.Module"
    if not isinstance(program, Mapping):
        raise GraphscopeError(f"{expected}, not {_a(program)}")
    if not program:
        raise GraphscopeError(f"{expected}; this dict is empty")
    for name, method in program.items():
        if not isinstance(method, ExportedProgram):
            raise GraphscopeError(f"{expected}; the method {name!r} is {_a(method)}")
    return dict(program)


def _checked_batches(data: object) -> tuple[Inputs, ...]:
    if data is None:
        return ()
    batches, has_more = read_batches(data, MOST_BATCHES, _MOST_BYTES)
    if has_more:
        raise GraphscopeError(
            f"data has more than {MOST_BATCHES} batches or {_MOST_BYTES >> 30} GiB. Every lowering "
            "is measured on all of it, so pass a sample."
        )
    return batches


def _require_programs_take(
    programs: Mapping[str, ExportedProgram], batches: Sequence[Inputs]
) -> None:
    if not batches:
        return
    signatures = {name: Signature(program) for name, program in programs.items()}
    modules = {name: Copier().copy(program).module() for name, program in programs.items()}
    for batch in batches:
        calls = {name: signature.call(batch) for name, signature in signatures.items()}
        troubles = [_trouble_with(modules[name], call) for name, call in calls.items() if call]
        if not troubles:
            taken = [f"({described(signature.described)})" for signature in signatures.values()]
            raise GraphscopeError(
                f"{batch.name} does not fit the program: it is ({described(batch)}), "
                f"and the program takes {listed(taken)}"
            )
        if all(troubles):
            raise _refusal(batch, troubles[0])


def _require_module_takes(module: nn.Module, batches: Sequence[Inputs]) -> None:
    for batch in batches:
        if trouble := _trouble_with(module, batch):
            raise _refusal(batch, trouble)


def _trouble_with(module: nn.Module, call: Inputs) -> str | None:
    """What the model did, if the call is no measure of a lowering."""
    args, kwargs = copied((call.args, dict(call.kwargs)))
    try:
        with torch.no_grad():
            result = module(*args, **kwargs)
    except Exception as error:  # noqa: BLE001 - a model may refuse a batch with anything
        return f"raised {error_text(error)}"
    # A model may take a NaN for a missing value, and then gives none.
    if holds_nan(call.leaves) and holds_nan(result):
        return "gave NaN, since the batch holds a NaN"
    return None


def _refusal(batch: Inputs, trouble: str | None) -> GraphscopeError:
    return GraphscopeError(
        f"{batch.name} does not fit the model: on ({described(batch)}) it {trouble}"
    )
