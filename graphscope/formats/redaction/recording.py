"""Copies a recording field by field, and treats each text as `fields.py` says."""

import dataclasses
from typing import Any

from graphscope.formats.redaction import fields
from graphscope.formats.redaction.placeholders import Placeholders
from graphscope.formats.redaction.values import ValueRedaction, without_strings
from graphscope.model import (
    Edit,
    Failure,
    FrozenDict,
    Lowered,
    Metric,
    Node,
    Operator,
    Recording,
    Remark,
    Step,
)
from graphscope.model.blocker import EXAMPLE, FAKE_KERNEL, SHAPES
from graphscope.model.identity import stable_name
from graphscope.model.metric import SAVED
from graphscope.model.step import CACHE_HIT, RESTART
from graphscope.model.text import PROCESS_ENDED
from graphscope.model.traits import COMPILES_FRAME

_OWN_REMARKS = (CACHE_HIT, RESTART)
"""The topics whose reason is in graphscope's words, not in Dynamo's."""
_EDITS_OF_NAMES = (SHAPES, EXAMPLE, FAKE_KERNEL)
"""Their code has only the names of inputs, Dims and ops. A check's has the model's variables."""


def without_source(recording: Recording) -> Recording:
    """A copy that shares nodes and graphs among its steps as `recording` does."""
    return Redaction().apply(recording)


class Redaction:
    def __init__(self) -> None:
        self._placeholders = Placeholders()
        self._values = ValueRedaction(self._placeholders)
        self._copies: dict[int, Any] = {}
        """By the id of a record or of a node's meta, so that what is shared stays shared."""
        self._originals: list[object] = []
        """An id is unique only while its object lives."""

    def apply(self, recording: Recording) -> Recording:
        """It may be given one part of a recording after another."""
        copy: Recording = self._record(recording)
        return dataclasses.replace(copy, redacted=True)

    def _record(self, record: Any) -> Any:
        if id(record) not in self._copies:
            own_fields = [field for field in dataclasses.fields(record) if field.init]
            values = {field.name: self._field(record, field) for field in own_fields}
            self._remember(record, type(record)(**values))
        return self._copies[id(record)]

    def _remember(self, original: object, copy: object) -> None:
        self._copies[id(original)] = copy
        self._originals.append(original)

    def _field(self, record: Any, field: dataclasses.Field[Any]) -> Any:
        kind, name = type(record), field.name
        value = getattr(record, name)
        if name in fields.KEPT.get(kind, ()):
            return value
        if name in fields.SOURCE.get(kind, ()):
            return field.default
        if name in fields.MIXED.get(kind, ()):
            return self._mixed(record, name)
        if name in fields.GAPS.get(kind, ()):
            return tuple(map(self._gap, value))
        if name in fields.BY_NAME.get(kind, ()):
            return FrozenDict({key: self._record(item) for key, item in value.items()})
        return self._without_text(value, name)

    def _without_text(self, value: Any, place: str) -> Any:
        if isinstance(value, str):
            return self._placeholders.of(value, place)
        if isinstance(value, tuple):
            return tuple([self._without_text(item, place) for item in value])
        if dataclasses.is_dataclass(value):
            return self._record(value)
        return self._values.value(value, place)

    def _gap(self, gap: str) -> str:
        return f"something was not recorded or worked out: {self._placeholders.of(gap, 'gaps')}"

    def _mixed(self, record: Any, name: str) -> Any:
        match record, name:
            case Node(), "args":
                return self._values.args(record)
            case Node(), "kwargs":
                return self._values.kwargs(record)
            case Node(), "meta":
                return self._meta(record)
            case Operator(), "defaults":
                return without_strings(record.defaults)
            case Lowered(), "compile_specs":
                return tuple(self._compile_spec(key, text) for key, text in record.compile_specs)
            case Lowered(), "info":
                return self._values.value(record.info, name)
            case Step(), "name":
                return stable_name(record)
            case Step(), "callee":
                return "" if COMPILES_FRAME in record.traits else record.callee
            case Failure(), "message" if record.message == PROCESS_ENDED:
                return record.message
            case Remark(), "reason" if record.topic in _OWN_REMARKS:
                return record.reason
            case Edit(), "code":
                return record.code if record.kind in _EDITS_OF_NAMES else ""
            case Metric(), "notes":
                return self._notes(record)
        return self._without_text(getattr(record, name), name)

    def _meta(self, node: Node) -> Any:
        if id(node.meta) not in self._copies:
            self._remember(node.meta, self._values.meta(node))
        return self._copies[id(node.meta)]

    def _compile_spec(self, key: str, text: str) -> tuple[str, str]:
        return self._values.key(key), self._placeholders.of(text, f"compile spec {key}")

    def _notes(self, metric: Metric) -> FrozenDict[str]:
        if metric.name == SAVED:  # Its notes are the paths of nodes.
            return metric.notes
        notes = metric.notes.items()
        return FrozenDict({path: self._placeholders.of(note, "notes") for path, note in notes})
