"""What differs between two versions of one node."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from graphscope.analysis.diff.likeness import same_tensor
from graphscope.analysis.quant import QUANT_KEYS
from graphscope.model import EMPTY, Constant, Node, Plain, Ref, Text, ValueType
from graphscope.model.value_types import with_dim_order
from graphscope.model.values import printed, refs

BOOKKEEPING = frozenset(
    {
        # Where a node came from: every retrace rewrites these.
        "from_node", "seq_nr", "debug_handle", "stack_trace", "nn_module_stack", "torch_fn",
        "source_fn_stack", "source_fn", "original_aten", "desc", "mutation_region_id",
        "creation_timestamp", "fwd_nn_module_stack", "fwd_source_fn_stack", "grapharg",
        # What torch.compile notes for its own later stages.
        "tensor_dict", "partitioner_tag", "autograd_backward", "dist_from_bw", "steal_arg",
        "output_stack_traces", "original_output_strides", "user_visible_output_idxs",
        # Other forms of the value's type and of the tag, which are compared as such.
        "val", "tensor_meta", "example_value", "eager_input_vals", "unbacked_bindings",
        "delegation_tag",
    }
)  # fmt: skip
ABSENT = "–"
_SYMBOL = re.compile(r"\b[su]\d+\b")


@dataclass(frozen=True, slots=True)
class FieldChange:
    name: str
    """A short word for a reader: a parameter's name, a meta key, `type`, `tag`."""
    before: str
    after: str
    field: str = ""
    """op, target, dialect, args, kwargs, type, tag, quant, constant, meta, order or signature."""


def changed_fields(
    old: Node,
    new: Node,
    matches: Mapping[str, str],
    *,
    same_weights: bool = False,
    signed: bool = False,
) -> tuple[FieldChange, ...]:
    """Empty when only names, bookkeeping or the producers of its inputs differ.

    `same_weights`: the weights are expected to be the same, as they are within one recording.
    `signed`: both graphs have a signature, so that a missing constant is a fact.
    """
    changes: list[FieldChange] = []
    if old.op != new.op or old.target != new.target or old.operator is not new.operator:
        changes += _target(old, new)
    if old.op != "placeholder" and not _same_arguments(old, new, matches):
        changes += _arguments(old, new, matches)
    if old.type is not new.type and old.type not in (None, new.type) and old.op != "output":
        changes += _type(old.type, new.type)
    if old.tag != new.tag:
        changes.append(FieldChange("tag", old.tag or ABSENT, new.tag or ABSENT, "tag"))
    if old.constant is not new.constant:
        changes += _constant(old.constant, new.constant, same_weights, signed)
    if old.meta is not new.meta:
        changes += _meta(old.meta, new.meta, matches)
    return tuple(changes)


def _target(old: Node, new: Node) -> Iterator[FieldChange]:
    if old.op != new.op:
        yield FieldChange("op", old.op, new.op, "op")
    first, second = old.operator, new.operator
    if first and second and first.dialect != second.dialect:
        yield FieldChange("dialect", first.dialect, second.dialect, "dialect")
    if first and second and first.name != second.name and old.target == new.target:
        yield FieldChange("target", first.name, second.name, "target")
    # The target of an input is its name; that of a known constant is compared as the constant.
    named = new.op in ("placeholder", "output") or (old.constant and new.constant)
    if old.target != new.target and not named:
        yield FieldChange("target", old.target, new.target, "target")


def _same_arguments(old: Node, new: Node, matches: Mapping[str, str]) -> bool:
    return (
        tuple(map(matches.get, old.operands)) == new.operands
        and _same_literals(old.args, new.args)
        and (
            not (old.kwargs or new.kwargs)
            or (tuple(old.kwargs) == tuple(new.kwargs) and _same_literals(old.kwargs, new.kwargs))
        )
    )


def _same_literals(old: Plain, new: Plain) -> bool:
    """Any two references are alike here: which node is read is a matter of edges."""
    if old is new:
        return True
    if type(old) is not type(new):
        return False
    if type(old) is Ref:
        return True
    if isinstance(old, tuple) and isinstance(new, tuple):
        return len(old) == len(new) and all(map(_same_literals, old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_same_literals(old[k], new[k]) for k in old)
    return repr(old) == repr(new)


def _arguments(old: Node, new: Node, matches: Mapping[str, str]) -> Iterator[FieldChange]:
    # Both by the new operator's parameter names, so that a retargeted node keeps its arguments.
    retargeted = old.target != new.target and len(old.args) == len(new.args)
    firsts = (replace(old, operator=new.operator) if retargeted else old).arguments()
    seconds = new.arguments()
    moved = _moved(firsts, seconds, matches)
    # A retrace writes out, or leaves out, the arguments that have their default value.
    defaults = next(
        (n.operator.defaults for n in (new, old) if n.operator and n.operator.defaults), EMPTY
    )
    for name in {**firsts, **seconds}:
        both = name in firsts and name in seconds
        if not both and printed(firsts.get(name, seconds.get(name))) == defaults.get(name):
            continue
        if name in moved or not (both and _same_literals(firsts[name], seconds[name])):
            yield FieldChange(
                "results" if new.op == "output" else name,
                printed(firsts[name]) if name in firsts else ABSENT,
                printed(seconds[name]) if name in seconds else ABSENT,
                "kwargs" if name in old.kwargs or name in new.kwargs else "args",
            )


def _moved(old: dict[str, Plain], new: dict[str, Plain], matches: Mapping[str, str]) -> set[str]:
    """The parameters between which an input has moved, which no edge would show."""
    slots: tuple[dict[str | None, set[tuple[str, int]]], ...] = ({}, {})
    for which, arguments in enumerate((old, new)):
        for parameter, value in arguments.items():
            for position, ref in enumerate(refs(value)):
                source = str(ref) if which else matches.get(ref)
                slots[which].setdefault(source, set()).add((parameter, position))
    before, after = slots
    same_edges = before.keys() == after.keys()
    return {
        parameter
        for source in before.keys() & after.keys()
        if same_edges or before[source].isdisjoint(after[source])
        for parameter, _ in before[source] ^ after[source]
    }


def _type(old: ValueType, new: ValueType | None) -> Iterator[FieldChange]:
    """A type that becomes known is no change, but one that gets lost is."""
    if new is None and str(old) == "None":
        return
    before, after = with_dim_order(old), with_dim_order(new) if new else "unknown"
    # A retrace gives its size symbols new numbers.
    if _SYMBOL.sub("s", repr(old)) != _SYMBOL.sub("s", repr(new)):
        yield FieldChange("type", before, after, "type")


def _constant(
    old: Constant | None, new: Constant | None, same_weights: bool, signed: bool
) -> Iterator[FieldChange]:
    def change(name: str, before: str, after: str) -> FieldChange:
        return FieldChange(name, before, after, "constant")

    if old is None or new is None:
        if signed:
            yield change("constant", old.kind if old else ABSENT, new.kind if new else ABSENT)
        return
    if signed and old.kind != new.kind:
        yield change("kind", old.kind, new.kind)
    if signed and old.mutated != new.mutated:
        yield change("mutated", str(old.mutated), str(new.mutated))
    if old.name != new.name and not same_tensor(old, new):
        yield change("constant", old.name, new.name)
    elif old.type and new.type and old.type != new.type:
        yield change("tensor", with_dim_order(old.type), with_dim_order(new.type))
    elif not (old.mutated or new.mutated):
        # Running a model moves its state; and two instances of one model differ in their weights.
        comparable = same_weights or old.kind == "tensor"
        same_storage = old.storage is not None and old.storage == new.storage
        values = printed(old.values), printed(new.values)
        if (comparable or same_storage) and None not in (old.values, new.values):
            if values[0] != values[1]:
                yield change("values", *values)
        elif same_storage and old.version != new.version:
            yield change("contents", "as before", "edited in place")
        elif (
            (same_weights or same_storage)
            and old.digest
            and new.digest
            and old.digest != new.digest
        ):
            yield change("contents", "as before", "other values")


def _meta(
    old: Mapping[str, Plain], new: Mapping[str, Plain], matches: Mapping[str, str]
) -> Iterator[FieldChange]:
    for key in sorted((old.keys() | new.keys()) - BOOKKEEPING):
        before, after = old.get(key), new.get(key)
        if before is after or key.startswith("observed_") or (_blank(before) and _blank(after)):
            continue
        if not _same_meta(before, after, matches):
            yield FieldChange(
                key,
                printed(before) if key in old else ABSENT,
                printed(after) if key in new else ABSENT,
                "quant" if key in QUANT_KEYS else "meta",
            )


def _blank(value: Plain) -> bool:
    return value is None or (isinstance(value, dict | tuple) and not value)


def _same_meta(old: Plain, new: Plain, matches: Mapping[str, str]) -> bool:
    if old is new:
        return True
    if isinstance(old, Ref) and isinstance(new, Ref):
        return old == new or matches.get(old, new) == new
    if isinstance(old, Ref) or isinstance(new, Ref):
        # Meta that is copied along still points into the graph that it came from.
        return isinstance(old, Ref | Text) and isinstance(new, Ref | Text)
    if isinstance(old, dict) and isinstance(new, dict):
        if old.keys() == new.keys():
            return all(_same_meta(old[key], new[key], matches) for key in old)
        return _same_meta(tuple(old.items()), tuple(new.items()), matches)
    if isinstance(old, tuple) and isinstance(new, tuple):
        return len(old) == len(new) and all(
            _same_meta(first, second, matches) for first, second in zip(old, new, strict=True)
        )
    return repr(old) == repr(new)
