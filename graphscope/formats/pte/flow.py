"""Works out what each instruction writes, and which tensors are views: the file says neither."""

from collections.abc import Mapping
from dataclasses import dataclass

from graphscope.formats.pte.program import Call, PteMethod, Slot, Tensor
from graphscope.model.pte import DELEGATE, KERNEL, MOVE

_WRITES_FIRST = "executorch_prim::et_copy_index"
_DYNAMIC_VIEW = "executorch_prim::et_view"


@dataclass(frozen=True, slots=True)
class Flow:
    results: tuple[tuple[int, ...], ...]
    """For each instruction, the values that it writes."""
    bases: Mapping[int, int]
    """For a view or the result of an in-place op, the value whose memory it is."""
    allocated: Mapping[int, int]
    """For a planned tensor that nothing gives a value, the position of its first use.

    It is a kernel's scratch, or what Cadence has planned on the bytes of other tensors.
    """


def flow_of(method: PteMethod, views: Mapping[int, int] | None = None) -> Flow:
    """`views` gives each view's base, if that was seen when the method was emitted."""
    return _Walk(method, views).flow()


class _Walk:
    """Goes through the instructions in order. Values are given by their numbers."""

    def __init__(self, method: PteMethod, views: Mapping[int, int] | None) -> None:
        self._method = method
        self._infers_views = views is None
        self._bases = dict(views or {})
        # The graph's inputs, mutated buffers among them, are emitted before any other value.
        self._known = set(range(max(method.inputs, default=-1) + 1))
        """The values that were given, written or read so far."""
        self._read: set[int] = set()
        self._occupants: dict[Slot, int] = {}
        """The last tensor that was put in each slot."""
        self._allocated: dict[int, int] = {}
        self._last_use = _last_uses(method)
        for number in sorted(self._known):
            self._occupy(number)

    def flow(self) -> Flow:
        results = []
        for position, call in enumerate(self._method.calls):
            written = self._results(call, position)
            self._run(call, written, position)
            results.append(written)
        for number in self._method.spread(self._method.outputs):
            self._note_read(number, len(self._method.calls) - 1)
        bases = {number: self._base(number) for number in self._bases}
        return Flow(tuple(results), bases, self._allocated)

    def _run(self, call: Call, written: tuple[int, ...], position: int) -> None:
        new = set(written) - self._known
        read = [number for number in self._method.spread(call.args) if number not in new]
        for number in read:
            self._note_read(number, position)
        bases_read = {self._slot(number): self._base(number) for number in read}
        for number in written:
            if number not in new:
                continue
            slot = self._slot(number)
            if call.operator.startswith(_DYNAMIC_VIEW) and read:
                self._bases[number] = self._base(read[0])
            elif slot and slot in bases_read:  # The op works in place.
                self._bases[number] = bases_read[slot]
            else:
                self._occupy(number)
        self._known.update(written)

    def _results(self, call: Call, position: int) -> tuple[int, ...]:
        if call.kind == KERNEL:
            result = call.args[:1] if call.operator.startswith(_WRITES_FIRST) else call.args[-1:]
            return tuple(self._method.spread(result))
        if call.kind == MOVE:
            return call.args[1:]
        if call.kind == DELEGATE:
            return self._delegate_results(call.args, position)
        return ()

    def _delegate_results(self, args: tuple[int, ...], position: int) -> tuple[int, ...]:
        """They are its last argument, and the new values that come in a row before that."""
        first = len(args) - 1
        while first > 0:
            earlier = args[first - 1]
            if earlier + 1 != args[first] or not self._may_be_result(earlier, position):
                break
            first -= 1
        return args[first:]

    def _may_be_result(self, number: int, position: int) -> bool:
        """A constant or a view that a delegate is given is new too, but is no result."""
        value = self._method.values[number]
        if number in self._known or number in self._bases:
            return False
        is_used_later = self._last_use.get(number, position) > position
        if not isinstance(value, Tensor):
            return is_used_later
        if value.data or value.external:
            return False
        occupant = self._viewed(number)
        if occupant is None:
            return True
        if self._last_use.get(occupant, -1) > position:  # Only a view shares a live tensor's slot.
            return False
        if not _is_reshaped(self._method.values[occupant], value):
            return True
        # It may be a view of the dead tensor, or a result that has taken that tensor's slot.
        return occupant in self._read and is_used_later

    def _note_read(self, number: int, position: int) -> None:
        """A tensor that is read though nothing wrote it may be a view of what lies in its slot."""
        if number not in self._known and number not in self._bases:
            occupant = self._viewed(number)
            if occupant is not None and self._dtype(occupant) == self._dtype(number):
                self._bases[number] = occupant
            elif self._is_only_allocated(number):
                self._allocated[number] = position
            else:
                self._occupy(number)
        self._known.add(number)
        self._read.add(self._base(number))

    def _is_only_allocated(self, number: int) -> bool:
        value = self._method.values[number]
        if not isinstance(value, Tensor) or not value.place or value.data or value.name:
            return False
        # Without an input, nothing shows where the method's buffers end.
        return bool(self._method.inputs and self._method.calls)

    def _dtype(self, number: int) -> str | None:
        value = self._method.values[number]
        return value.dtype if isinstance(value, Tensor) else None

    def _viewed(self, number: int) -> int | None:
        """The tensor that a new value would be a view of, where views have to be inferred."""
        slot = self._slot(number)
        return self._occupants.get(slot) if slot and self._infers_views else None

    def _occupy(self, number: int) -> None:
        if slot := self._slot(number):
            self._occupants[slot] = number

    def _slot(self, number: int) -> Slot | None:
        value = self._method.values[number]
        if isinstance(value, Tensor) and value.place:
            return Slot(value.place, value.bytes)
        return None

    def _base(self, number: int) -> int:
        while number in self._bases:
            number = self._bases[number]
        return number


def _last_uses(method: PteMethod) -> dict[int, int]:
    """For each value, its last instruction. An output is used after all of them."""
    last_uses = {}
    for position, call in enumerate(method.calls):
        for number in method.spread(call.args):
            last_uses[number] = position
    for number in method.spread(method.outputs):
        last_uses[number] = len(method.calls)
    return last_uses


def _is_reshaped(base: object, tensor: Tensor) -> bool:
    return isinstance(base, Tensor) and base.dtype == tensor.dtype and base.shape != tensor.shape
