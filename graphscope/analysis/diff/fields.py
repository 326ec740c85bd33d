"""What differs between two versions of one node."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from graphscope.analysis.diff.likeness import same_tensor
from graphscope.analysis.quant import is_quant_key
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
    if old.type is not new.type and old.type is not None and old.op != "output":
        changes += _type(old.type, new.type)
    if old.tag != new.tag:
        changes.append(FieldChange("tag", old.tag or ABSENT, new.tag or ABSENT, "tag"))
    if old.constant is not new.constant:
        changes += _constant(old.constant, new.constant, same_weights, signed)
    if old.meta is not new.meta:
        changes += _meta(old, new, matches)
    return tuple(changes)


def _target(old: Node, new: Node) -> Iterator[FieldChange]:
    if old.op != new.op:
        yield FieldChange("op", old.op, new.op, "op")
    if old.operator and new.operator:
        if old.operator.dialect != new.operator.dialect:
            yield FieldChange("dialect", old.operator.dialect, new.operator.dialect, "dialect")
        if old.operator.name != new.operator.name and old.target == new.target:
            yield FieldChange("target", old.operator.name, new.operator.name, "target")
    # The target of an input is its name; that of a known constant is compared as the constant.
    is_only_a_name = new.op in ("placeholder", "output") or (old.constant and new.constant)
    if old.target != new.target and not is_only_a_name:
        yield FieldChange("target", old.target, new.target, "target")


def _same_arguments(old: Node, new: Node, matches: Mapping[str, str]) -> bool:
    if tuple(map(matches.get, old.operands)) != new.operands:
        return False
    if not _same_literals(old.args, new.args):
        return False
    if not old.kwargs and not new.kwargs:
        return True
    return tuple(old.kwargs) == tuple(new.kwargs) and _same_literals(old.kwargs, new.kwargs)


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
        return old.keys() == new.keys() and all(_same_literals(old[key], new[key]) for key in old)
    return repr(old) == repr(new)


def _arguments(old: Node, new: Node, matches: Mapping[str, str]) -> Iterator[FieldChange]:
    if old.target != new.target and len(old.args) == len(new.args):
        # By the new operator's parameter names, so that a retargeted node keeps its arguments.
        old_arguments = replace(old, operator=new.operator).arguments()
    else:
        old_arguments = old.arguments()
    new_arguments = new.arguments()
    moved = _moved(old_arguments, new_arguments, matches)
    defaults = _defaults(new) or _defaults(old)
    for name, value in (old_arguments | new_arguments).items():
        if name in old_arguments and name in new_arguments:
            if name not in moved and _same_literals(old_arguments[name], value):
                continue
        elif printed(value) == defaults.get(name):
            # A retrace writes out, or leaves out, the arguments that have their default value.
            continue
        yield FieldChange(
            "results" if new.op == "output" else name,
            _printed_entry(old_arguments, name),
            _printed_entry(new_arguments, name),
            "kwargs" if name in old.kwargs or name in new.kwargs else "args",
        )


def _defaults(node: Node) -> Mapping[str, str]:
    return node.operator.defaults if node.operator else EMPTY


def _printed_entry(values: Mapping[str, Plain], name: str) -> str:
    return printed(values[name]) if name in values else ABSENT


def _moved(old: dict[str, Plain], new: dict[str, Plain], matches: Mapping[str, str]) -> set[str]:
    """The parameters between which an input has moved, which no edge would show."""
    before = {matches.get(source): slots for source, slots in _slots(old).items()}
    after = _slots(new)
    same_edges = before.keys() == after.keys()
    parameters: set[str] = set()
    for source, new_slots in after.items():
        if source in before and (same_edges or before[source].isdisjoint(new_slots)):
            parameters.update(parameter for parameter, _ in before[source] ^ new_slots)
    return parameters


def _slots(arguments: dict[str, Plain]) -> dict[str, set[tuple[str, int]]]:
    """For each node that is read, the parameters that name it, with its position in each."""
    slots = defaultdict(set)
    for parameter, value in arguments.items():
        for position, ref in enumerate(refs(value)):
            slots[str(ref)].add((parameter, position))
    return slots


def _type(old: ValueType, new: ValueType | None) -> Iterator[FieldChange]:
    """A type that becomes known is no change, but one that gets lost is."""
    if old == new or (new is None and str(old) == "None"):
        return
    # A retrace gives its size symbols new numbers.
    if _SYMBOL.sub("s", repr(old)) != _SYMBOL.sub("s", repr(new)):
        after = "unknown" if new is None else with_dim_order(new)
        yield FieldChange("type", with_dim_order(old), after, "type")


def _constant(
    old: Constant | None, new: Constant | None, same_weights: bool, signed: bool
) -> Iterator[FieldChange]:
    if old is None or new is None:
        if signed:
            old_kind = old.kind if old else ABSENT
            new_kind = new.kind if new else ABSENT
            yield FieldChange("constant", old_kind, new_kind, "constant")
        return
    if signed and old.kind != new.kind:
        yield FieldChange("kind", old.kind, new.kind, "constant")
    if signed and old.mutated != new.mutated:
        yield FieldChange("mutated", str(old.mutated), str(new.mutated), "constant")
    if old.name != new.name and not same_tensor(old, new):
        yield FieldChange("constant", old.name, new.name, "constant")
    elif old.type and new.type and old.type != new.type:
        yield FieldChange("tensor", with_dim_order(old.type), with_dim_order(new.type), "constant")
    elif not old.mutated and not new.mutated:  # Running a model moves its state.
        yield from _contents(old, new, same_weights)


def _contents(old: Constant, new: Constant, same_weights: bool) -> Iterator[FieldChange]:
    same_storage = old.storage is not None and old.storage == new.storage
    # Two instances of one model differ in their weights, but not in their other tensors.
    should_be_equal = same_weights or same_storage
    has_values = old.values is not None and new.values is not None
    if has_values and (should_be_equal or old.kind == "tensor"):
        before, after = printed(old.values), printed(new.values)
        if before != after:
            yield FieldChange("values", before, after, "constant")
    elif same_storage and old.version != new.version:
        yield FieldChange("contents", "as before", "edited in place", "constant")
    elif should_be_equal and old.digest and new.digest and old.digest != new.digest:
        yield FieldChange("contents", "as before", "other values", "constant")


def _meta(old_node: Node, new_node: Node, matches: Mapping[str, str]) -> Iterator[FieldChange]:
    old, new = old_node.meta, new_node.meta
    for key in sorted((old.keys() | new.keys()) - BOOKKEEPING):
        before, after = old.get(key), new.get(key)
        if before is after or key.startswith("observed_") or (_blank(before) and _blank(after)):
            continue
        if not _same_meta(before, after, matches):
            is_quant = is_quant_key(key, old_node) or is_quant_key(key, new_node)
            field = "quant" if is_quant else "meta"
            yield FieldChange(key, _printed_entry(old, key), _printed_entry(new, key), field)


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
        if len(old) != len(new):
            return False
        pairs = zip(old, new, strict=True)
        return all(_same_meta(first, second, matches) for first, second in pairs)
    return repr(old) == repr(new)
