"""Reads nodes' meta, and gives the same object for equal meta so that snapshots share it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from torch import fx

from graphscope.capture.snapshot.cache import Editable, address_key, contents_key, meta_key
from graphscope.capture.snapshot.edit_tests import ATOMS, EditTests, EditTestTable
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
        self._tests = EditTestTable()
        self._held: list[Any] = []
        """So that no other object can come to have one of the addresses in the next two."""
        self._metas_at: dict[Hashable, Meta] = {}
        self._values_at: dict[Hashable, Plain] = {}
        self._metas: dict[Hashable, Meta] = {}
        self._values: dict[tuple[Any, Hashable], Plain] = {}
        """By their key in meta, and their contents."""
        self._modules: dict[int, tuple[str, ...]] = {}
        """By the address of one of those values."""

    def read(
        self, metas: Iterable[dict[Any, Any]], graph: fx.Graph, editable: Editable
    ) -> list[Meta]:
        """Adds to `editable` all that has to be watched to tell that these are still the same."""
        if len(self._held) > MAX_HELD:
            self._held, self._metas_at, self._values_at = [], {}, {}
        likely, known = self._tests.likely, self._metas_at
        found: list[Meta] = []
        for at, meta in enumerate(metas):
            tests = likely.get(tuple(meta)) or self._tests.tests_for(meta)
            try:
                read = known.get(key := meta_key(meta, tests, graph, editable, at))
            except Exception:  # noqa: BLE001 - the likely tests are for other types
                key = read = None
            if read is None:
                if tests is not (tests := self._tests.tests_for(meta)) or not key:
                    key = meta_key(meta, tests, graph, editable, at)
                read, admitted = self._convert(meta, tests, graph)
                if admitted:
                    known[key] = read
                else:
                    editable.volatile.add(at)
            found.append(read)
        return found

    def _convert(
        self, meta: dict[Any, Any], tests: EditTests, graph: fx.Graph
    ) -> tuple[Meta, bool]:
        """With whether the tests are enough for it."""
        read: dict[str, Any] = {}
        admitted, known = True, self._values_at
        for (key, value), test in zip(meta.items(), tests.each, strict=True):
            if test == "contents":
                item = self._value(key, value, graph)
            elif (item := known.get(at := address_key(key, value, test), _ABSENT)) is _ABSENT:
                item = self._value(key, value, graph)
                if self._tests.admits(key, value):
                    known[at] = item
                    self._held += (value, *value) if test == "items" else (value,)
                else:
                    admitted = False
            read[key if type(key) is str else str(text_of(key))] = item
        whole = *read, *map(id, read.values())
        if (shared := self._metas.get(whole)) is None:
            tag, trace = read.get("delegation_tag"), read.get("stack_trace")
            shared = self._metas[whole] = Meta(
                FrozenDict(read),
                next((type_of(meta[key]) for key in ("val", "example_value") if key in meta), None),
                None if tag is None else str(tag),
                self._modules_in(read.get("nn_module_stack") or read.get("fwd_nn_module_stack")),
                source_in(trace) if isinstance(trace, str) else None,
            )
        return shared, admitted

    def _modules_in(self, stack: Plain) -> tuple[str, ...]:
        if (modules := self._modules.get(id(stack))) is None:
            modules = self._modules[id(stack)] = modules_in(stack)
        return modules

    def _value(self, key: Any, value: Any, graph: fx.Graph) -> Plain:
        """The same object for equal contents."""
        contents = key, value if type(value) in (str, int) else contents_key(key, value, graph)
        if (item := self._values.get(contents, _ABSENT)) is not _ABSENT:
            return item
        if (reader := READERS.get(key)) is None or type(value) in ATOMS:
            return self._values.setdefault(contents, plain(value, graph))
        try:
            item = reader.read(value)
        except Exception as error:  # noqa: BLE001
            self._report_gap(f"reading meta[{key!r}]", error)
            item = text_of(value)
        return self._values.setdefault(contents, item)
