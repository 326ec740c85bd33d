"""The rule `io-changed`: a user input or output changed in count, dtype or shape."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from math import prod
from typing import Literal

from graphscope.analysis.blame.search import Blame, Change, Fault, blame, by_step, nodes_of
from graphscope.analysis.facts.user_io import UserIO, user_io_reader
from graphscope.analysis.operators import output_node
from graphscope.analysis.quant import quant_op
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, listed, who
from graphscope.model import Finding, Graph, Node, Ref, Severity, Step, TensorType, ValueType
from graphscope.model.traits import EXPORTS, NARROWS_TYPES, QUANTIZES_IO

NARROWINGS = {("i64", "i32"), ("f64", "f32")}
"""What backends without 64-bit types do on purpose."""
FLOATS = ("f16", "bf16", "f32", "f64")


@dataclass(frozen=True, slots=True)
class Value:
    """A user input or output."""

    node: Node | None
    """None for a literal."""
    type: ValueType | None
    inferred: bool = False


@dataclass(frozen=True, slots=True)
class Difference:
    """Equal for all steps that took a value away from one state, so the first of them is found."""

    side: Literal["input", "output"]
    position: int | None
    aspect: str
    was: object
    now: object = field(compare=False)
    quantized: bool = field(default=False, compare=False)


def io_changed(timeline: Timeline) -> Iterator[Finding]:
    read = user_io_reader(timeline)
    inferred = _inferred_outputs(timeline)

    def test(change: Change) -> Sequence[Fault]:
        start, first = change.segment.before, change.segment.steps[0]
        old, new = read(change.before, start, first), read(change.after, start, first)
        was = _outputs(old, change.before, inferred.get(change.before, ()))
        now = _outputs(new, change.after, inferred.get(change.after, ()))
        faults = list(_changes("output", was, now, change))
        if timeline.backend_of(first.index):
            return [fault for fault in faults if _breaks_a_delegate(fault.key)]
        return [*_changes("input", _inputs(old), _inputs(new), change), *faults]

    blames: dict[Hashable, list[Blame]] = defaultdict(list)
    for each in sorted(blame(timeline, test), key=lambda each: each.step.index):
        key, index = each.lasting.key, each.step.index
        undone = blames.get(replace(key, was=key.now), ()) if isinstance(key, Difference) else ()
        undoes = any(timeline.follows(index, earlier.step.index) for earlier in undone)
        if not undoes and EXPORTS not in timeline.traits(index):
            blames[key].append(_excused(timeline, each))
    for step, group in by_step(chain.from_iterable(blames.values())):
        texts = first_few([(e.fault if e.fault.severity else e.lasting).text for e in group])
        nodes = nodes_of(each.fault for each in group)
        message = f"{who(timeline, step)} changed {texts}"
        if (first := _first_retyped(timeline, step, nodes)) and first[0] not in nodes:
            message += f" The first node whose type changed is {first[0]}: {first[1]}."
            nodes = (first[0], *nodes)
        yield Finding(
            IO_CHANGED.name, group[0].lasting.severity or "error", step.index, nodes, message
        )


def _first_retyped(timeline: Timeline, step: Step, ends: Sequence[str]) -> tuple[str, str] | None:
    """Follows other types back from an output. Gives the path where they begin, and the types."""
    for _, prefix, level in timeline.diff(step.index).levels():
        if node := next((n for n in level.after.nodes if prefix + n.name in ends), None):
            pairs = {new: old for old, new in (*level.replaced_by.items(), *level.matches.items())}
            found = None
            while node and (old := level.before.by_name.get(pairs.get(node.name, ""))):
                found = prefix + node.name, f"from {old.type} to {node.type}"
                inputs = (level.after.by_name[name] for name in node.inputs if name in pairs)
                node = next(
                    (n for n in inputs if _differ(level.before.by_name[pairs[n.name]], n)), None
                )
            return found
    return None


def _differ(old: Node, new: Node) -> bool:
    return bool(old.type and new.type) and _aspects(old.type) != _aspects(new.type)


def _inferred_outputs(timeline: Timeline) -> dict[Graph, Sequence[ValueType | None]]:
    """The true types of the outputs, for the graphs whose `val` is stale or missing there."""
    checks = [check for check in timeline.recording.checks if check.outputs]
    return {graph: c.outputs for c in checks if (graph := timeline.steps[c.step].after)}


def _inputs(user_io: UserIO) -> list[Value]:
    return [Value(node, node.type) for node in user_io.inputs]


def _outputs(user_io: UserIO, graph: Graph, inferred: Sequence[ValueType | None]) -> list[Value]:
    found = []
    for position, (spec, value) in enumerate(user_io.outputs):
        if spec.kind == "user_output":
            node = graph.by_name.get(value) if isinstance(value, Ref) else None
            declared = node.type if node else None
            actual = inferred[position] if position < len(inferred) else None
            found.append(Value(node, actual or declared, actual not in (None, declared)))
    return found


def _changes(
    side: Literal["input", "output"], old: list[Value], new: list[Value], change: Change
) -> Iterator[Fault]:
    if len(old) != len(new):
        yield _count(side, old, new, change)
        return
    for position, (was, now) in enumerate(zip(old, new, strict=True)):
        if not isinstance(was.type, TensorType) or was.type == now.type:
            continue
        nodes = _names([now])
        text = (
            f"user {side} {position}{f' ({nodes[0]})' if nodes else ''} from {was.type} to "
            f"{now.type or 'no tensor'}{' (inferred from its operands)' if now.inferred else ''}"
        )
        # A type that is lost here may turn out different once a later step works it out.
        unknown = now.type is None and now.node is not None
        severity: Severity | None = None if unknown else "error"
        quantized = _quantized(side, was, now, change)
        if quantized or _specialized(was.type, now.type):
            severity = "warning"
        aspects = _aspects(now.type)
        for aspect, value in _aspects(was.type).items():
            if aspects.get(aspect) != value:
                difference = Difference(
                    side, position, aspect, value, aspects.get(aspect), quantized
                )
                yield Fault(difference, nodes, text, severity)


def _aspects(value: ValueType | None) -> dict[str, object]:
    return {"dtype": value.dtype, "shape": _sizes(value)} if isinstance(value, TensorType) else {}


def _count(
    side: Literal["input", "output"], old: list[Value], new: list[Value], change: Change
) -> Fault:
    longer, shorter = (old, new) if len(old) > len(new) else (new, old)
    kept = set(_names(shorter))
    odd = tuple(name for name in _names(longer) if name not in kept)
    text = f"the number of user {side}s from {len(old)} to {len(new)}"
    if len(odd) == len(longer) - len(shorter):
        text += f", {'dropping' if longer is old else 'adding'} {listed(odd)}"
    else:
        odd = ()
    output = output_node(change.after)
    nodes = (*odd, output.name) if side == "output" and output else odd
    return Fault(Difference(side, None, "count", len(old), len(new)), nodes, text)


def _names(values: list[Value]) -> tuple[str, ...]:
    return tuple(port.node.name for port in values if port.node)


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


def _quantized(side: str, was: Value, now: Value, change: Change) -> bool:
    """Whether the quantize behind an input, or the dequantize before an output, was moved out."""
    if not (was.node and isinstance(was.type, TensorType) and isinstance(now.type, TensorType)):
        return False
    if _sizes(was.type) != _sizes(now.type) or not now.type.dtype.startswith(("i", "u")):
        return False
    if side == "input":
        users = [change.before.by_name[name] for name in change.before.users[was.node.name]]
        return bool(users) and all(quant_op(user) == "quantize" for user in users)
    return quant_op(was.node) == "dequantize"


def _breaks_a_delegate(difference: object) -> bool:
    """Backends choose their own layouts and integer types, and convert at run time."""
    if not isinstance(difference, Difference):
        return False
    if isinstance(difference.was, tuple) and isinstance(difference.now, tuple):
        return prod(filter(None, difference.was)) != prod(filter(None, difference.now))
    return difference.aspect != "dtype" or {difference.was, difference.now} <= {*FLOATS, None}


def _excused(timeline: Timeline, each: Blame) -> Blame:
    """Makes a note of a change that is the very purpose of its step."""
    around = timeline.around(each.step.index)
    traits = {trait for step in around for trait in timeline.traits(step.index)}
    may_narrow = NARROWS_TYPES in traits or any(
        s.kind in ("preprocess", "query") for s in around[1:]
    )
    made, lasting = each.fault.key, each.lasting.key
    assert isinstance(made, Difference) and isinstance(lasting, Difference)
    narrowed = may_narrow and (lasting.was, lasting.now) in NARROWINGS
    if narrowed or (made.quantized and QUANTIZES_IO in traits):
        return replace(each, lasting=replace(each.lasting, severity="note"))
    return each


IO_CHANGED = Rule(
    name="io-changed",
    test=io_changed,
    manual="findings.md#io-changed",
    advice="Keep the model's inputs and outputs, and convert types inside the graph.",
)
