"""Decides whether the effects of two runs differ by more than rounding or chance explains."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Protocol, TypeVar

import torch

from graphscope.execute.errors import UnrunnableError
from graphscope.model import Check
from graphscope.verify.compiled.arguments import Modes
from graphscope.verify.compiled.arithmetic import RandomFlow, Shaken, Widened
from graphscope.verify.compiled.effects import Effect, Effects, Run
from graphscope.verify.rounding.closeness import ValueDifference, gravity, measure, tolerance

T = TypeVar("T")

_RANDOM = "it depends on random numbers, which the two sides draw in different ways"
_UNSTEADY = "it is not the same in two eager runs"
_OVER_WIDE = 3
"""How many times further from the float64 run than the expected value the actual one may be."""
_OVER_SHAKEN = 2
_SEEDS = 4


class Launch(Protocol):
    def __call__(self, work: Callable[[], T], /) -> T: ...


def here(work: Callable[[], T], /) -> T:
    return work()


@dataclass(frozen=True, slots=True)
class Verdict:
    check: Check
    wrong: tuple[Effect, ...] = ()
    """Those that nothing explains, the worst first."""


def judge(
    owed: Check,
    expected: Effects,
    actual: Effects,
    again: Run,
    launch: Launch = here,
    modes: Modes | None = None,
) -> Verdict:
    """Fills in `owed`. `again` is the run that gave `expected`, and `launch` starts such a run."""
    if not expected:
        raise UnrunnableError("it has no results to compare")
    if modes is not None and modes.autocast is not None:
        actual = _as_narrow(actual, expected, modes.autocast)
    relative = tolerance_for(expected.values())
    found = _differences(expected, actual, relative)
    apart = [effect for effect in found if not found[effect].close]
    excuses = _excuses(expected, again, launch, relative) if apart else {}
    if suspects := [effect for effect in apart if effect not in excuses]:
        rounding = _Rounding(expected, again, launch, relative)
        wrong = rounding.unexplained({effect: found[effect] for effect in suspects}, actual)
        excuses |= {effect: _UNSTEADY for effect in wrong if effect in rounding.unsteady}
        if wrong := [effect for effect in wrong if effect not in excuses]:
            worst = found[wrong[0]]
            return Verdict(_measured(owed, "differs", str(worst), worst), tuple(wrong))
    if excused := [effect for effect in apart if effect in excuses]:
        # The lowest SQNR may be that of a result that is zero but for rounding.
        effect = max(excused, key=lambda one: found[one].error or math.inf)
        check = _measured(owed, "not checked", excuses[effect], found[effect])
        return Verdict(replace(check, difference=str(found[effect])))
    worst = next(iter(found.values()))
    return Verdict(_measured(owed, "same", worst.as_rounding, worst))


def _as_narrow(actual: Effects, expected: Effects, dtype: torch.dtype) -> Effects:
    """Autocast also reaches the ops inside a fused op, which a tracer does not see."""
    narrowed = {}
    for effect, value in actual.items():
        is_float32 = torch.is_tensor(value) and value.dtype == torch.float32
        was_narrow = getattr(expected.get(effect), "dtype", None) == dtype
        narrowed[effect] = value.to(dtype) if is_float32 and was_narrow else value
    return narrowed


def not_checked(owed: Check, error: UnrunnableError) -> Check:
    return replace(owed, outcome="not checked", detail=error.reason, said=error.said)


def tolerance_for(values: Iterable[Any]) -> float:
    floats = (value for value in values if torch.is_tensor(value) and value.is_floating_point())
    # The steps of 8-bit floats are so coarse that any result would pass.
    epsilons = (torch.finfo(value.dtype).eps for value in floats if value.itemsize > 1)
    return tolerance(max(epsilons, default=0.0))


def agrees(expected: Any, actual: Any) -> bool:
    """For values inside a run that is known to be wrong, where rounding may have added up."""
    if not (torch.is_tensor(expected) and torch.is_tensor(actual)):
        return False
    relative = tolerance_for((expected, actual))
    difference = measure("", expected, actual, relative)
    if difference.sqnr is None:
        return difference.close
    return difference.close or difference.sqnr >= -20 * math.log10(relative)


def _measured(owed: Check, outcome: Any, detail: str, worst: ValueDifference) -> Check:
    return replace(owed, outcome=outcome, detail=detail, error=worst.error, sqnr=worst.sqnr)


def _differences(
    expected: Effects, actual: Effects, relative: float
) -> dict[Effect, ValueDifference]:
    """Those beyond the tolerance first, and the worst first."""

    found = {}
    for effect, old in expected.items():
        found[effect] = _difference(effect, old, actual.get(effect), relative)
        if remark := _other_dtype(old, actual.get(effect)):
            found[effect] = ValueDifference(effect.phrase, False, None, None, remark)
    return {effect: found[effect] for effect in sorted(found, key=lambda one: gravity(found[one]))}


def _other_dtype(old: Any, new: Any) -> str | None:
    if torch.is_tensor(old) and torch.is_tensor(new) and old.dtype != new.dtype:
        return f"has dtype {new.dtype} instead of {old.dtype}"
    return None


def _difference(effect: Effect, old: Any, new: Any, relative: float) -> ValueDifference:
    # Each output gets a gradient here, also one that has none that is defined.
    is_comparable = torch.is_tensor(old) and torch.is_tensor(new) and old.shape == new.shape
    if effect.kind == "gradient" and is_comparable and old.layout == new.layout == torch.strided:
        new = torch.where(old.isnan(), old, new)
    return measure(effect.phrase, old, new, relative)


def _excuses(expected: Effects, again: Run, launch: Launch, relative: float) -> dict[Effect, str]:
    def drawn() -> list[Effect]:
        flow = RandomFlow()
        return [effect for effect, value in again(flow).items() if flow.reaches(value)]

    repeated = _differences(expected, launch(partial(again, None)), relative)
    excuses = {effect: _UNSTEADY for effect in repeated if not repeated[effect].close}
    return excuses | dict.fromkeys(launch(drawn), _RANDOM)


class _Rounding:
    """How far rounding alone moves each effect: in float64, and with shaken results."""

    def __init__(self, expected: Effects, again: Run, launch: Launch, relative: float) -> None:
        self._expected = expected
        self._again = again
        self._launch = launch
        self._relative = relative
        self._allowed = dict.fromkeys(expected, 0.0)
        self._wide = self._run(Widened()) or {}
        self._allow(self._wide, _OVER_WIDE)
        self.unsteady: set[Effect] = set()

    def unexplained(self, found: dict[Effect, ValueDifference], actual: Effects) -> list[Effect]:
        left = list(found)
        for seed, sign in product(range(_SEEDS), (1, -1)):
            left = [one for one in left if not self._explains(one, found[one], actual.get(one))]
            if not left:
                return []
            if (shaken := self._run(Shaken(seed, sign))) is not None:
                self.unsteady |= self._allow(shaken, _OVER_SHAKEN)
        return [one for one in left if not self._explains(one, found[one], actual.get(one))]

    def _run(self, mode: Widened | Shaken) -> Effects | None:
        try:
            return self._launch(partial(self._again, mode))
        except (UnrunnableError, RuntimeError):  # Not every function runs in float64.
            return None

    def _explains(self, effect: Effect, difference: ValueDifference, actual: Any) -> bool:
        if _other_dtype(self._expected[effect], actual):
            return False
        distances = [difference]
        if effect in self._wide:
            distances.append(_difference(effect, self._wide[effect], actual, self._relative))
        measured = (distance for distance in distances if distance.sqnr is not None)
        return any(near.close or near.noise <= self._allowed[effect] for near in measured)

    def _allow(self, other: Effects, factor: int) -> set[Effect]:
        """Gives the effects that are beyond measuring, as a NaN is."""
        unmeasured = set()
        for effect, old in self._expected.items():
            difference = _difference(effect, old, other.get(effect), self._relative)
            self._allowed[effect] = max(self._allowed[effect], factor * difference.noise)
            if difference.sqnr is None:
                unmeasured.add(effect)
        return unmeasured
