"""Works out what each instruction writes, and which tensors are views: the file says neither."""

from collections.abc import Mapping
from dataclasses import dataclass

from graphscope.formats.pte.program import Call, PteMethod, Tensor
from graphscope.model.pte import DELEGATE, KERNEL, MOVE

_WRITES_FIRST = "executorch_prim::et_copy_index"
_DYNAMIC_VIEW = "executorch_prim::et_view"


@dataclass(frozen=True, slots=True)
class Flow:
    results: tuple[tuple[int, ...], ...]
    """For each instruction, the values that it writes."""
    bases: Mapping[int, int]
    """For a view or the result of an in-place op, the value whose memory it is."""


def flow_of(method: PteMethod, views: Mapping[int, int] | None = None) -> Flow:
    """`views` gives each view's base, if that was seen when the method was emitted."""
    return _Walk(method, views).flow()


class _Walk:
    def __init__(self, method: PteMethod, views: Mapping[int, int] | None) -> None:
        self._method, self._observed = method, views is not None
        self._bases = dict(views or {})
        # The graph's inputs, mutated buffers among them, are emitted before any other value.
        self._known = set(range(max(method.inputs, default=-1) + 1))
        self._read: set[int] = set()
        self._latest: dict[tuple[object, int], int] = {}
        """By place and size, the last tensor that was put there."""
        self._last_use = {
            number: position
            for position, numbers in enumerate((*(c.args for c in method.calls), method.outputs))
            for number in method.spread(numbers)
        }
        for number in sorted(self._known):
            self._put(number)

    def flow(self) -> Flow:
        method, results = self._method, []
        for position, call in enumerate(method.calls):
            written = self._results(call, position)
            fresh = set(written) - self._known
            read = [number for number in method.spread(call.args) if number not in fresh]
            for number in read:
                self._meet(number)
            owners = {self._slot(number): self._base(number) for number in read}
            for number in written:
                slot = self._slot(number)
                if call.operator.startswith(_DYNAMIC_VIEW) and number in fresh and read:
                    self._bases[number] = self._base(read[0])
                elif slot and number in fresh and slot in owners:
                    self._bases[number] = owners[slot]
                elif number in fresh:
                    self._put(number)
            self._known.update(written)
            results.append(written)
        for number in method.spread(method.outputs):
            self._meet(number)
        return Flow(tuple(results), {number: self._base(number) for number in self._bases})

    def _results(self, call: Call, position: int) -> tuple[int, ...]:
        if call.kind == KERNEL:
            first = call.operator.startswith(_WRITES_FIRST)
            return tuple(self._method.spread(call.args[:1] if first else call.args[-1:]))
        if call.kind != DELEGATE:
            return call.args[1:] if call.kind == MOVE else ()
        count = min(len(call.args), 1)
        while count < len(call.args) and self._is_result(
            call.args[-count - 1], call.args[-count], position
        ):
            count += 1
        return call.args[len(call.args) - count :]

    def _is_result(self, number: int, following: int, position: int) -> bool:
        """A delegate's results are new values in a row. So may be a view that it is given."""
        value = self._method.values[number]
        if number in self._known or number in self._bases or number + 1 != following:
            return False
        if not isinstance(value, Tensor):
            return self._last_use.get(number, position) > position
        if value.data or value.external:
            return False
        base = None if self._observed else self._latest.get(self._slot(number) or (None, 0))
        if base is None or self._last_use.get(base, -1) > position:
            return base is None
        # The tensor that was there is dead, unless this is a view of it.
        earlier = self._method.values[base]
        reshaped = isinstance(earlier, Tensor) and earlier.shape != value.shape
        if not (isinstance(earlier, Tensor) and reshaped and earlier.dtype == value.dtype):
            return True
        return base in self._read and self._last_use[number] > position

    def _meet(self, number: int) -> None:
        """A tensor that is read though nothing wrote it is a view of what lies in its place."""
        if number not in self._known and number not in self._bases:
            slot = self._slot(number)
            if slot in self._latest and not self._observed:
                self._bases[number] = self._latest[slot]
            else:
                self._put(number)
        self._known.add(number)
        self._read.add(self._base(number))

    def _put(self, number: int) -> None:
        if slot := self._slot(number):
            self._latest[slot] = number

    def _slot(self, number: int) -> tuple[object, int] | None:
        value = self._method.values[number]
        return (value.place, value.bytes) if isinstance(value, Tensor) and value.place else None

    def _base(self, number: int) -> int:
        while number in self._bases:
            number = self._bases[number]
        return number
