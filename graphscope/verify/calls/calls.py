"""The calls that one method is checked on."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch

from graphscope.execute.copies import identical
from graphscope.execute.inputs import GIVEN, Batches, Inputs
from graphscope.verify.calls.form import InputForm
from graphscope.verify.calls.sizes import Guard


@dataclass(frozen=True, eq=False)
class RuledOut:
    """A call that the export does not hold for. No step is judged by it."""

    inputs: Inputs
    guard: Guard


@dataclass(frozen=True, eq=False)
class Calls:
    form: InputForm
    example: Inputs
    has_state: bool
    """The method writes to a buffer, so a call may name the one before it."""
    made_up: tuple[Inputs, ...] = ()
    """Those that follow the example come first."""
    data: tuple[Inputs, ...] = ()
    calibration: tuple[Inputs, ...] = ()
    ruled_out: tuple[RuledOut, ...] = ()
    as_given: Mapping[Inputs, Inputs] = field(default_factory=dict)
    """For each call of `data`, its batch with the user's own strides."""
    repeats: Mapping[int, int] = field(default_factory=dict)
    """For each input whose example was the very tensor of an earlier one, that one's position."""

    @property
    def others(self) -> tuple[Inputs, ...]:
        return (*self.made_up, *self.data, *self.calibration)

    @cached_property
    def unlike_the_example(self) -> tuple[Inputs, ...]:
        """The other calls that can show more than it does. A model is often calibrated on it."""
        if self.has_state:
            return self.others
        return tuple(call for call in self.others if not _are_equal(call, self.example))

    @property
    def all(self) -> tuple[Inputs, ...]:
        return (self.example, *self.others)

    @property
    def rows(self) -> list[list[Inputs]]:
        """Each row begins with the state that the model was exported in."""
        rows: list[list[Inputs]] = []
        for call in self.all:
            if not rows or (self.has_state and call.previous is None):
                rows.append([])
            rows[-1].append(call)
        return rows

    def for_accuracy(self, among: Collection[Inputs] | None = None) -> Batches:
        """The most real of the calls, or of those that are `among` these."""
        calibration = () if self.example.name == GIVEN else self.calibration
        kinds = (
            (self.data, "batch of data=", "batches of data="),
            (calibration, "calibration batch", "calibration batches"),
        )
        for calls, one, several in kinds:
            batches = tuple(call for call in calls if among is None or call in among)
            if batches:
                return Batches(batches, f"{len(batches)} {several if batches[1:] else one}")
        return Batches((self.example,), self.example.name)

    def with_data(self, batches: Iterable[Inputs]) -> "Calls":
        """Takes the batches that fit, and sets aside those that fail a guard."""
        allowed, ruled_out = [], list(self.ruled_out)
        for batch in batches:
            if (fitted := self.form.fitted(batch)) is None:
                continue
            if guard := self.form.broken_guard(fitted):
                ruled_out.append(RuledOut(self.form.laid_out(fitted), guard))
            else:
                allowed.append(fitted)
        data = self._in_a_row(map(self.form.laid_out, allowed))
        as_given = dict(zip(data, allowed, strict=True))
        return replace(self, data=data, ruled_out=tuple(ruled_out), as_given=as_given)

    def with_calibration(self, batches: Iterable[Inputs]) -> "Calls":
        """They stand in for `data`, where there is none."""
        if self.data:
            return self
        allowed = []
        for batch in batches:
            for fitted in (self.form.fitted(batch), self.form.fitted_first_rows(batch)):
                if fitted is not None and self.form.broken_guard(fitted) is None:
                    allowed.append(fitted)
                    break
        return replace(self, calibration=self._in_a_row(map(self.form.laid_out, allowed)))

    def without(self, refused: Iterable[Inputs]) -> "Calls":
        """A made-up call goes with the one that it follows. The user's batches close ranks."""
        gone: set[Inputs | None] = set(refused)
        for call in self.made_up:
            if call.previous in gone:
                gone.add(call)
        kept = [call for call in self.data if call not in gone]
        data = self._in_a_row(kept)
        return replace(
            self,
            made_up=tuple(call for call in self.made_up if call not in gone),
            data=data,
            as_given={new: self.as_given[old] for old, new in zip(kept, data, strict=True)},
            calibration=self._in_a_row(call for call in self.calibration if call not in gone),
        )

    def _in_a_row(self, batches: Iterable[Inputs]) -> tuple[Inputs, ...]:
        """A batch that follows another call than it did is another call."""
        calls: list[Inputs] = []
        for batch in batches:
            previous = calls[-1] if calls and self.has_state else None
            calls.append(batch if batch.previous is previous else replace(batch, previous=previous))
        return tuple(calls)


def _are_equal(first: Inputs, second: Inputs) -> bool:
    def same(a: object, b: object) -> bool:
        if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor):
            return identical(a, b)
        return a is b

    return len(first.leaves) == len(second.leaves) and all(map(same, first.leaves, second.leaves))


def named(calls: Sequence[Inputs]) -> str:
    """`the example and 3 other calls`."""
    first, *others = calls
    if len(others) > 1:
        return f"{first.name} and {len(others)} other calls"
    return " and ".join(call.name for call in calls)
