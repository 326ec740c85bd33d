"""Reads nodes' meta, and gives the same object for equal meta so that snapshots share it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from torch import fx

from graphscope.capture.snapshot.cache import Editable, address_key, contents_key, meta_key
from graphscope.capture.snapshot.edit_tests import ATOMS, EditTests, EditTestTable
from graphscope.capture.snapshot.meta_readers import READERS
from graphscope.capture.snapshot.plain import plain, text_of
from graphscope.capture.snapshot.sources import source_among
from graphscope.capture.snapshot.value_types import type_of
from graphscope.model import FrozenDict, Plain, Source, ValueType, modules_in
from graphscope.model.provenance import calls_in

ReportGap = Callable[[str, Exception], None]
"""Is told what could not be read, and why."""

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
    """Copies and retraces of a node share its meta values, which are then known by address."""

    def __init__(self, report_gap: ReportGap) -> None:
        self._report_gap = report_gap
        self._tests = EditTestTable()
        self._held: list[Any] = []
        """Live values, so that no other object comes to have an address that is in a key."""
        self._metas_by_address: dict[Hashable, Meta] = {}
        self._values_by_address: dict[Hashable, Plain] = {}
        self._metas_by_contents: dict[Hashable, Meta] = {}
        self._values_by_contents: dict[Hashable, Plain] = {}
        self._modules: dict[int, tuple[str, ...]] = {}
        """By the address of a module stack among the values that were read."""
        self._sources: dict[str, Source | None] = {}
        """By stack trace."""

    def read(
        self, metas: Iterable[dict[Any, Any]], graph: fx.Graph, editable: Editable
    ) -> list[Meta]:
        """Adds to `editable` all that has to be watched to tell that these are still the same."""
        if len(self._held) > MAX_HELD:
            self._metas_by_address.clear()
            self._values_by_address.clear()
            self._held.clear()
        found = []
        for position, meta in enumerate(metas):
            # Looking at the type of each value is slow, so the tests are first guessed by the keys.
            tests = self._tests.likely.get(tuple(meta)) or self._tests.tests_for(meta)
            try:
                key = meta_key(meta, tests, graph, editable, position)
                read = self._metas_by_address.get(key)
            except Exception:  # noqa: BLE001 - the guessed tests are for other types
                key = read = None
            if read is None:
                right_tests = self._tests.tests_for(meta)
                if key is None or right_tests is not tests:
                    key = meta_key(meta, right_tests, graph, editable, position)
                read, tests_suffice = self._convert(meta, right_tests, graph)
                if tests_suffice:
                    self._metas_by_address[key] = read
                else:
                    editable.volatile.add(position)
            found.append(read)
        return found

    def _convert(
        self, meta: dict[Any, Any], tests: EditTests, graph: fx.Graph
    ) -> tuple[Meta, bool]:
        """Also says whether the tests would show every edit of this meta."""
        values: dict[str, Plain] = {}
        tests_suffice = True
        for (key, value), test in zip(meta.items(), tests.in_order, strict=True):
            name = key if type(key) is str else str(text_of(key))
            if test == "contents":
                values[name] = self._value(key, value, graph)
                continue
            address = address_key(key, value, test)
            read = self._values_by_address.get(address, _ABSENT)
            if read is _ABSENT:
                read = self._value(key, value, graph)
                if self._tests.suffices_for(key, value):
                    self._held.append(value)
                    if test == "items":
                        self._held += value
                    self._values_by_address[address] = read
                else:
                    tests_suffice = False
            values[name] = read
        return self._shared_meta(meta, values), tests_suffice

    def _shared_meta(self, live: dict[Any, Any], values: dict[str, Plain]) -> Meta:
        contents = *values, *map(id, values.values())
        shared = self._metas_by_contents.get(contents)
        if shared is None:
            tag = values.get("delegation_tag")
            stack_trace = values.get("stack_trace")
            module_stack = values.get("nn_module_stack") or values.get("fwd_nn_module_stack")
            shared = self._metas_by_contents[contents] = Meta(
                values=FrozenDict(values),
                type=_type_in(live),
                tag=None if tag is None else str(tag),
                module=self._modules_in(module_stack),
                source=self._source_in(stack_trace) if isinstance(stack_trace, str) else None,
            )
        return shared

    def _modules_in(self, stack: Plain) -> tuple[str, ...]:
        if id(stack) not in self._modules:
            self._modules[id(stack)] = modules_in(stack)
        return self._modules[id(stack)]

    def _source_in(self, stack_trace: str) -> Source | None:
        if stack_trace not in self._sources:
            self._sources[stack_trace] = source_among(calls_in(stack_trace))
        return self._sources[stack_trace]

    def _value(self, key: Any, value: Any, graph: fx.Graph) -> Plain:
        """The same object for equal contents."""
        contents = key, contents_key(key, value, graph)
        read: Plain = self._values_by_contents.get(contents, _ABSENT)
        if read is _ABSENT:
            read = self._values_by_contents[contents] = self._new_value(key, value, graph)
        return read

    def _new_value(self, key: Any, value: Any, graph: fx.Graph) -> Plain:
        if key not in READERS or type(value) in ATOMS:
            return plain(value, graph)
        try:
            return READERS[key].read(value)
        except Exception as error:  # noqa: BLE001
            self._report_gap(f"reading meta[{key!r}]", error)
            return text_of(value)


def _type_in(meta: dict[Any, Any]) -> ValueType | None:
    for key in ("val", "example_value"):
        if key in meta:
            return type_of(meta[key])
    return None
