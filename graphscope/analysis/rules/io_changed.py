"""The rule `io-changed`: a user input or output changed in count, dtype or shape."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal

from graphscope.analysis.blame.search import Blame, Fault, Move, blame, by_step, nodes_of
from graphscope.analysis.blame.segments import backend_of
from graphscope.analysis.facts.kin import grew_from
from graphscope.analysis.facts.operators import output_node
from graphscope.analysis.facts.user_io import Ports, port_reader
from graphscope.analysis.quant import quant_op
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, listed, who
from graphscope.model import Finding, Graph, Node, Ref, Severity, Step, TensorType, ValueType

RULE = "io-changed"
NARROWINGS = {("i64", "i32"), ("f64", "f32")}
"""What backends without 64-bit types do on purpose."""
FLOATS = ("f16", "bf16", "f32", "f64")
QUANTIZES_IO = re.compile(r"(?<!de)quant(ize)?_?(input|output|io)|io_?quant", re.IGNORECASE)
"""Only its name tells a pass that quantizes the interface from one that loses a dequantize."""


@dataclass(frozen=True, slots=True)
class Port:
    node: Node | None
    """None for a literal."""
    type: ValueType | None
    inferred: bool = False


@dataclass(frozen=True, slots=True)
class Change:
    """Equal for all steps that took a port away from one state, so the first of them is found."""

    side: Literal["input", "output"]
    position: int | None
    aspect: str
    was: object
    now: object = field(compare=False)


def io_changed(timeline: Timeline) -> Iterator[Finding]:
    read = port_reader(timeline)
    inferred = _inferred_outputs(timeline)

    def test(move: Move) -> Sequence[Fault]:
        old, new = read(move.before, move.segment), read(move.after, move.segment)
        was = _outputs(old, move.before, inferred.get(move.before, ()))
        now = _outputs(new, move.after, inferred.get(move.after, ()))
        faults = list(_changes("output", was, now, move))
        if backend_of(timeline, move.segment.steps[0]):
            return [fault for fault in faults if _breaks_a_delegate(fault.key)]
        return [*_changes("input", _inputs(old), _inputs(new), move), *faults]

    blames: list[Blame] = []
    for each in sorted(blame(timeline, test), key=lambda each: each.step.index):
        if not _is_export(each.step) and not any(_undoes(timeline, each, old) for old in blames):
            blames.append(_excused(timeline, each))
    for step, group in by_step(blames):
        texts = first_few([(e.fault if e.fault.severity else e.lasting).text for e in group])
        nodes = nodes_of(each.fault for each in group)
        message = f"{who(timeline, step)} changed {texts}."
        yield Finding(RULE, group[0].lasting.severity or "error", step.index, nodes, message)


def _inferred_outputs(timeline: Timeline) -> dict[Graph, Sequence[ValueType | None]]:
    """The true types of the outputs, for the graphs whose `val` is stale or missing there."""
    checks = [check for check in timeline.recording.checks if check.outputs]
    return {graph: c.outputs for c in checks if (graph := timeline.steps[c.step].after)}


def _inputs(ports: Ports) -> list[Port]:
    return [Port(node, node.type) for node in ports.inputs]


def _outputs(ports: Ports, graph: Graph, inferred: Sequence[ValueType | None]) -> list[Port]:
    found = []
    for position, (spec, value) in enumerate(ports.outputs):
        if spec.kind == "user_output":
            node = graph.by_name.get(value) if isinstance(value, Ref) else None
            declared = node.type if node else None
            actual = inferred[position] if position < len(inferred) else None
            found.append(Port(node, actual or declared, actual not in (None, declared)))
    return found


def _changes(
    side: Literal["input", "output"], old: list[Port], new: list[Port], move: Move
) -> Iterator[Fault]:
    if len(old) != len(new):
        yield _count(side, old, new, move)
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
        if _quantized(side, was, now, move):
            severity = "note" if move.step and QUANTIZES_IO.search(move.step.name) else "warning"
        elif _specialized(was.type, now.type):
            severity = "warning"
        aspects = _aspects(now.type)
        for aspect, value in _aspects(was.type).items():
            if aspects.get(aspect) != value:
                change = Change(side, position, aspect, value, aspects.get(aspect))
                yield Fault(change, nodes, text, severity)


def _aspects(value: ValueType | None) -> dict[str, object]:
    return {"dtype": value.dtype, "shape": _sizes(value)} if isinstance(value, TensorType) else {}


def _count(side: Literal["input", "output"], old: list[Port], new: list[Port], move: Move) -> Fault:
    longer, shorter = (old, new) if len(old) > len(new) else (new, old)
    odd = tuple(name for name in _names(longer) if name not in _names(shorter))
    text = f"the number of user {side}s from {len(old)} to {len(new)}"
    if len(odd) == len(longer) - len(shorter):
        text += f", {'dropping' if longer is old else 'adding'} {listed(odd)}"
    else:
        odd = ()
    output = output_node(move.after)
    nodes = (*odd, output.name) if side == "output" and output else odd
    return Fault(Change(side, None, "count", len(old), len(new)), nodes, text)


def _names(ports: list[Port]) -> tuple[str, ...]:
    return tuple(port.node.name for port in ports if port.node)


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


def _quantized(side: str, was: Port, now: Port, move: Move) -> bool:
    """Whether the quantize behind an input, or the dequantize before an output, was moved out."""
    if not (was.node and isinstance(was.type, TensorType) and isinstance(now.type, TensorType)):
        return False
    if _sizes(was.type) != _sizes(now.type) or not now.type.dtype.startswith(("i", "u")):
        return False
    if side == "input":
        users = [move.before.by_name[name] for name in move.before.users[was.node.name]]
        return bool(users) and all(quant_op(user) == "quantize" for user in users)
    return quant_op(was.node) == "dequantize"


def _breaks_a_delegate(change: object) -> bool:
    """Backends choose their own layouts and integer types, and convert at run time."""
    if not isinstance(change, Change):
        return False
    if isinstance(change.was, tuple) and isinstance(change.now, tuple):
        return prod(filter(None, change.was)) != prod(filter(None, change.now))
    return change.aspect != "dtype" or {change.was, change.now} <= {*FLOATS, None}


def _is_export(step: Step) -> bool:
    """An export takes its types from the examples that it is given."""
    return step.kind == "stage" and step.name.startswith("export")


def _undoes(timeline: Timeline, later: Blame, earlier: Blame) -> bool:
    back, forth = later.lasting.key, earlier.lasting.key
    return (
        isinstance(back, Change)
        and isinstance(forth, Change)
        and replace(back, was=back.now) == forth
        and grew_from(timeline, later.step.before, earlier.step.after)
    )


def _excused(timeline: Timeline, each: Blame) -> Blame:
    """Makes a note of a change that is the very purpose of its step."""
    change, step = each.lasting.key, each.step
    narrowed = isinstance(change, Change) and (change.was, change.now) in NARROWINGS
    for_a_backend = "64" in step.name or any(
        outer.kind in ("preprocess", "query") or outer.name.startswith("prepare_")
        for outer in timeline.ancestors(step.index)
    )
    if each.fault.severity == "note" or (narrowed and for_a_backend):
        return replace(each, lasting=replace(each.lasting, severity="note"))
    return each
