"""Reads nodes' meta, and gives the same object for equal meta so that snapshots share it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from torch import fx
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.immutable_collections import immutable_list

from graphscope.capture.snapshot.cache import version_of
from graphscope.capture.snapshot.edit_tests import ATOMS, Plan, Planner, Sign
from graphscope.capture.snapshot.last_reading import Editable
from graphscope.capture.snapshot.meta_readers import READERS
from graphscope.capture.snapshot.plain import plain, text_of
from graphscope.capture.snapshot.value_types import type_of
from graphscope.model import FrozenDict, Plain, Source, ValueType, modules_in, source_in

ReportGap = Callable[[str, Exception], None]
"""Told what could not be read, and why."""

MAX_HELD = 100_000
_ABSENT: Any = object()


@dataclass(slots=True, eq=False)
class Meta:
    """A node's meta, and the fields of a Node that come from it."""

    values: FrozenDict[Plain]
    type: ValueType | None
    tag: str | None
    module: tuple[str, ...]
    source: Source | None


class MetaReader:
    """Copies and retraces of a node hand on its meta values, which are then known by address."""

    def __init__(self, report_gap: ReportGap) -> None:
        self._report_gap = report_gap
        self._planner = Planner()
        self._held: list[Any] = []
        """So that no other object can come to have one of the addresses in the next two."""
        self._metas_at: dict[int, Meta] = {}
        self._values_at: dict[int, Plain] = {}
        self._metas: dict[int, Meta] = {}
        self._values: dict[Any, dict[Hashable, Plain]] = {}
        """By key and mark."""
        self._modules: dict[int, tuple[str, ...]] = {}
        """By the address of one of those values."""

    def read(
        self, metas: Iterable[dict[Any, Any]], graph: fx.Graph, editable: Editable
    ) -> list[Meta]:
        """Adds to `editable` all that has to be watched to tell that these are still the same."""
        if len(self._held) > MAX_HELD:
            self._held, self._metas_at, self._values_at = [], {}, {}
        likely, known = self._planner.likely, self._metas_at
        found: list[Meta] = []
        for meta in metas:
            plan = likely.get(tuple(meta)) or self._planner.plan(meta)
            try:
                read = known.get(stamp := _stamp(meta, plan, graph, editable, len(found)))
            except Exception:  # noqa: BLE001 - the likely plan is one for other types
                stamp, read = 0, None
            if read is None:
                if plan is not (plan := self._planner.plan(meta)) or not stamp:
                    stamp = _stamp(meta, plan, graph, editable, len(found))
                read, admitted = self._convert(meta, plan, graph)
                if admitted:
                    known[stamp] = read
                else:
                    editable.volatile.add(len(found))
            found.append(read)
        return found

    def _convert(self, meta: dict[Any, Any], plan: Plan, graph: fx.Graph) -> tuple[Meta, bool]:
        """With whether the plan's signs are enough for it."""
        read: dict[str, Any] = {}
        admitted, known = True, self._values_at
        for (key, value), sign in zip(meta.items(), plan.signs, strict=True):
            if sign == "contents":
                item = self._value(key, value, _mark(key, value, graph), graph)
            else:
                stamp = hash((key, id(value), sign == "address" or _state(value, sign)))
                if (item := known.get(stamp, _ABSENT)) is _ABSENT:
                    mark = value if type(value) in (str, int) else _mark(key, value, graph)
                    item = self._value(key, value, mark, graph)
                    if self._planner.admits(key, value):
                        known[stamp] = item
                        self._held += (value, *value) if sign == "items" else (value,)
                    else:
                        admitted = False
            read[key if type(key) is str else str(text_of(key))] = item
        whole = hash((*read, *map(id, read.values())))
        if (shared := self._metas.get(whole)) is None:
            tag, trace = read.get("delegation_tag"), read.get("stack_trace")
            shared = self._metas[whole] = Meta(
                FrozenDict(read),
                type_of(meta["val"]) if "val" in meta else None,
                None if tag is None else str(tag),
                self._modules_in(read.get("nn_module_stack")),
                source_in(trace) if isinstance(trace, str) else None,
            )
        return shared, admitted

    def _modules_in(self, stack: Plain) -> tuple[str, ...]:
        if (modules := self._modules.get(id(stack))) is None:
            modules = self._modules[id(stack)] = modules_in(stack)
        return modules

    def _value(self, key: Any, value: object, mark: Hashable, graph: fx.Graph) -> Plain:
        """The same object for equal marks."""
        if (known := self._values.get(key)) is None:
            known = self._values[key] = {}
        if (item := known.get(mark, _ABSENT)) is not _ABSENT:
            return item
        reader = READERS.get(key)
        if type(value) is int:
            return known.setdefault(mark, value)
        if reader is None or type(value) in ATOMS:
            return known.setdefault(mark, plain(value, graph))
        try:
            item = reader.read(value)
        except Exception as error:  # noqa: BLE001
            self._report_gap(f"reading meta[{key!r}]", error)
            item = text_of(value)
        return known.setdefault(mark, item)


def _stamp(meta: dict[Any, Any], plan: Plan, graph: fx.Graph, editable: Editable, at: int) -> int:
    """Equal for meta that has the same signs. What may change them goes into `editable`."""
    signs: list[Hashable] = [plan, *map(id, plan.by_address(meta))]
    for key in plan.by_length:
        signs.append(len(meta[key]))
    for key in plan.by_version:
        signs += version_of(value := meta[key]), len(value)
        editable.dicts.append(value)
    for key in plan.by_items:
        signs += list.__len__(value := meta[key]), *map(id, value)
        editable.lists.append(value)
    for key in plan.by_contents:
        signs.append(_mark(key, meta[key], graph))
        editable.volatile.add(at)
    if type(value := meta.get("val")) is FakeTensor and not value._has_symbolic_sizes_strides:
        try:
            signs += value.dtype, value.shape, value.stride()
        except RuntimeError:  # A sparse tensor has no strides.
            signs.append(_mark("val", value, graph))
        editable.tensors.append(value)
    else:
        signs.append(_mark("val", value, graph))
        if not _watch_value(value, editable):
            editable.volatile.add(at)
    return hash(tuple(signs))


def _state(value: Any, sign: Sign) -> Hashable:
    if sign == "items":
        return tuple(map(id, value))
    return len(value), sign == "version" and version_of(value)


def _watch_value(value: Any, editable: Editable) -> bool:
    """False if a `val` can be edited in ways that only reading it would show."""
    if type(value) is FakeTensor:
        editable.tensors.append(value)
        return True
    if type(value) is list:
        editable.lists.append(value)
    elif type(value) not in (tuple, immutable_list):
        return type(value) in ATOMS
    return all(_watch_value(item, editable) for item in value)


def _mark(key: Any, value: object, graph: fx.Graph) -> Hashable:
    """Equal for values that read the same. It is in a tuple, unlike a plain text or integer."""
    if type(value) in ATOMS:
        return repr(value), None
    if (reader := READERS.get(key)) is not None:
        try:
            mark = (reader.mark(value) if reader.mark else repr(reader.read(value)),)
            hash(mark)
        except Exception:  # noqa: BLE001
            pass  # The key holds something else than usual.
        else:
            return mark
    return repr(plain(value, graph)), None
