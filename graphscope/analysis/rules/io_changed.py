"""The rule `io-changed`: a user input or output changed in count, dtype or shape."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal, NamedTuple, TypeAlias

from graphscope.analysis.blame.search import Blame, BlameGroup, Change, Fault, blame, by_step
from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.facts.user_io import UserIO, user_io_reader
from graphscope.analysis.operators import output_node, users_of
from graphscope.analysis.quant import quant_op
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, listed, who
from graphscope.model import Finding, Graph, Node, Ref, Severity, Step, TensorType, ValueType
from graphscope.model.traits import EXPORTS, NARROWS_TYPES, QUANTIZES_IO

NARROWINGS = {("i64", "i32"), ("f64", "f32")}
"""What backends without 64-bit types do on purpose."""
FLOATS = ("f16", "bf16", "f32", "f64")
End: TypeAlias = Literal["input", "output"]


@dataclass(frozen=True, slots=True)
class Value:
    """A user input or output."""

    node: Node | None
    """None for a literal."""
    type: ValueType | None
    inferred: bool = False


@dataclass(frozen=True, slots=True)
class IOChange:
    """The key of a fault.

    It is equal for all steps that took a value away from one state, so the first of them is found.
    """

    end: End
    position: int | None
    aspect: str
    """`count`, `dtype` or `shape`."""
    was: object
    now: object = field(compare=False)
    quantized: bool = field(default=False, compare=False)


class Retyped(NamedTuple):
    """A node that has another type than before."""

    old: Node
    new: Node


def io_changed(timeline: Timeline) -> Iterator[Finding]:
    read_user_io = user_io_reader(timeline)
    inferred = _inferred_outputs(timeline)

    def test(change: Change) -> Sequence[Fault]:
        first_graph, first_step = change.segment.before, change.segment.steps[0]
        old = read_user_io(change.before, first_graph, first_step)
        new = read_user_io(change.after, first_graph, first_step)
        old_outputs = _outputs(old, change.before, inferred.get(change.before, ()))
        new_outputs = _outputs(new, change.after, inferred.get(change.after, ()))
        faults = list(_changes("output", old_outputs, new_outputs, change))
        if timeline.backend_of(first_step.index):
            return [fault for fault in faults if _breaks_a_delegate(_change_of(fault))]
        return [*_changes("input", _inputs(old), _inputs(new), change), *faults]

    blames = _without_repairs(timeline, blame(timeline, test))
    for group in by_step(_excused(timeline, blamed) for blamed in blames):
        yield _finding(timeline, group)


def _change_of(fault: Fault) -> IOChange:
    assert isinstance(fault.key, IOChange)
    return fault.key


def _without_repairs(timeline: Timeline, blames: Iterable[Blame]) -> Iterator[Blame]:
    """Leaves out a step that undoes an earlier change, and an export, whose examples decide."""
    by_change: dict[IOChange, list[Blame]] = defaultdict(list)
    for blamed in sorted(blames, key=lambda blamed: blamed.step.index):
        change, index = _change_of(blamed.lasting), blamed.step.index
        opposites = by_change.get(replace(change, was=change.now), ())
        undoes = any(timeline.follows(index, earlier.step.index) for earlier in opposites)
        if not undoes and EXPORTS not in timeline.traits(index):
            by_change[change].append(blamed)
    for alike in by_change.values():
        yield from alike


def _finding(timeline: Timeline, group: BlameGroup) -> Finding:
    texts = []
    for blamed in group.blames:
        # Where the step only lost the type, a later step showed what that had become.
        fault = blamed.lasting if blamed.fault.severity is None else blamed.fault
        texts.append(fault.text)
    message = f"{who(timeline, group.step)} changed {first_few(texts)}"
    nodes = group.nodes
    prefix, first = _first_retyped(timeline, group.step, nodes)
    if first and prefix + first.new.name not in nodes:
        path = prefix + first.new.name
        types = f"from {first.old.type} to {first.new.type}"
        message += f" The first node whose type changed is {path}: {types}."
        nodes = (path, *nodes)
    return Finding(IO_CHANGED.name, group.severity, group.step.index, nodes, message)


def _first_retyped(
    timeline: Timeline, step: Step, paths: Sequence[str]
) -> tuple[str, Retyped | None]:
    """Where the other type of the first of `paths` begins, with the prefix of that node's path."""
    wanted = set(paths)
    for _, prefix, level in timeline.diff(step.index).levels():
        for node in level.after.nodes:
            if prefix + node.name in wanted:
                return prefix, _traced_back(level, node)
    return "", None


def _traced_back(level: Diff, node: Node) -> Retyped | None:
    """Follows a node's inputs upwards for as long as their types changed."""
    old_nodes = {}
    for old, new in (*level.replaced_by.items(), *level.matches.items()):
        old_nodes[new] = level.before.by_name[old]
    if node.name not in old_nodes:
        return None
    # A faulty pass may have left a cycle.
    seen = {node.name}
    while True:
        names = [name for name in node.inputs if name in old_nodes and name not in seen]
        retyped = [name for name in names if _differ(old_nodes[name], level.after.by_name[name])]
        if not retyped:
            return Retyped(old_nodes[node.name], node)
        node = level.after.by_name[retyped[0]]
        seen.add(node.name)


def _differ(old: Node, new: Node) -> bool:
    if old.type is None or new.type is None:
        return False
    return _aspects(old.type) != _aspects(new.type)


def _inferred_outputs(timeline: Timeline) -> dict[Graph, Sequence[ValueType | None]]:
    """The true types of the outputs, for the graphs whose `val` is stale or missing there."""
    outputs: dict[Graph, Sequence[ValueType | None]] = {}
    for check in timeline.recording.checks:
        graph = timeline.steps[check.step].after
        if graph and check.outputs:
            outputs[graph] = check.outputs
    return outputs


def _inputs(user_io: UserIO) -> list[Value]:
    return [Value(node, node.type) for node in user_io.inputs]


def _outputs(user_io: UserIO, graph: Graph, inferred: Sequence[ValueType | None]) -> list[Value]:
    values = []
    for position, (spec, result) in enumerate(user_io.outputs):
        if spec.kind != "user_output":
            continue
        node = graph.by_name.get(result) if isinstance(result, Ref) else None
        declared = node.type if node else None
        actual = inferred[position] if position < len(inferred) else None
        if actual is None or actual == declared:
            values.append(Value(node, declared))
        else:
            values.append(Value(node, actual, inferred=True))
    return values


def _changes(end: End, old: list[Value], new: list[Value], change: Change) -> Iterator[Fault]:
    if len(old) != len(new):
        yield _count(end, old, new, change)
        return
    for position, (was, now) in enumerate(zip(old, new, strict=True)):
        if not isinstance(was.type, TensorType) or was.type == now.type:
            continue
        quantized = _quantized(end, was, now, change)
        severity: Severity | None = "error"
        if quantized or _specialized(was.type, now.type):
            severity = "warning"
        elif now.type is None and now.node is not None:
            # A type that is lost here may turn out different once a later step works it out.
            severity = None
        text = _described(end, position, was, now)
        new_aspects = _aspects(now.type)
        for aspect, old_value in _aspects(was.type).items():
            new_value = new_aspects.get(aspect)
            if new_value != old_value:
                key = IOChange(end, position, aspect, old_value, new_value, quantized)
                yield Fault(key, _names([now]), text, severity)


def _described(end: End, position: int, was: Value, now: Value) -> str:
    text = f"user {end} {position}"
    if now.node:
        text += f" ({now.node.name})"
    text += f" from {was.type} to {now.type or 'no tensor'}"
    if now.inferred:
        text += " (inferred from its operands)"
    return text


def _aspects(value: ValueType | None) -> dict[str, object]:
    if not isinstance(value, TensorType):
        return {}
    return {"dtype": value.dtype, "shape": _sizes(value)}


def _count(end: End, old: list[Value], new: list[Value], change: Change) -> Fault:
    text = f"the number of user {end}s from {len(old)} to {len(new)}"
    if len(old) > len(new):
        verb, longer, shorter = "dropping", old, new
    else:
        verb, longer, shorter = "adding", new, old
    kept = set(_names(shorter))
    extra = [name for name in _names(longer) if name not in kept]
    nodes = []
    # If others were renamed, names do not tell which ones came or went.
    if len(extra) == len(longer) - len(shorter):
        text += f", {verb} {listed(extra)}"
        nodes += extra
    if end == "output" and (output := output_node(change.after)):
        nodes.append(output.name)
    return Fault(IOChange(end, None, "count", len(old), len(new)), tuple(nodes), text)


def _names(values: list[Value]) -> tuple[str, ...]:
    return tuple(value.node.name for value in values if value.node)


def _sizes(tensor: TensorType) -> tuple[int | None, ...]:
    """A retrace names its symbols anew, so a symbolic size is only known to be symbolic."""
    return tuple(size if isinstance(size, int) else None for size in tensor.shape)


def _specialized(was: TensorType, now: ValueType | None) -> bool:
    """Whether symbolic sizes became fixed, and nothing else differs: the example still runs."""
    if not isinstance(now, TensorType) or was.dtype != now.dtype:
        return False
    if len(was.shape) != len(now.shape):
        return False
    return all(old in (None, new) for old, new in zip(_sizes(was), _sizes(now), strict=True))


def _quantized(end: End, was: Value, now: Value, change: Change) -> bool:
    """Whether the quantize behind an input, or the dequantize before an output, was moved out."""
    if not (was.node and isinstance(was.type, TensorType) and isinstance(now.type, TensorType)):
        return False
    if _sizes(was.type) != _sizes(now.type) or not now.type.dtype.startswith(("i", "u")):
        return False
    if end == "input":
        users = users_of(change.before, was.node)
        return bool(users) and all(quant_op(user) == "quantize" for user in users)
    return quant_op(was.node) == "dequantize"


def _breaks_a_delegate(change: IOChange) -> bool:
    """Backends choose their own layouts and integer types, and convert at run time."""
    if isinstance(change.was, tuple) and isinstance(change.now, tuple):
        return _fixed_elements(change.was) != _fixed_elements(change.now)
    if change.aspect == "dtype":
        return {change.was, change.now} <= {*FLOATS, None}
    return True


def _fixed_elements(sizes: tuple[int | None, ...]) -> int:
    return prod(size for size in sizes if size is not None)


def _excused(timeline: Timeline, blamed: Blame) -> Blame:
    """Makes a note of a change that is the very purpose of its step."""
    index = blamed.step.index
    traits = {trait for step in timeline.around(index) for trait in timeline.traits(step.index)}
    in_backend = any(outer.kind in ("preprocess", "query") for outer in timeline.ancestors(index))
    lasting = _change_of(blamed.lasting)
    narrowed = (lasting.was, lasting.now) in NARROWINGS and (NARROWS_TYPES in traits or in_backend)
    quantized = _change_of(blamed.fault).quantized and QUANTIZES_IO in traits
    if narrowed or quantized:
        return replace(blamed, lasting=replace(blamed.lasting, severity="note"))
    return blamed


IO_CHANGED = Rule(
    name="io-changed",
    test=io_changed,
    manual="findings.md#io-changed",
    advice="Keep the model's inputs and outputs, and convert types inside the graph.",
)
