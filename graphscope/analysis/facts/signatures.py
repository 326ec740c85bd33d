"""The ways in which one graph can disagree with a signature."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from graphscope.analysis.lineage import ids_of, names_by_id, origins
from graphscope.analysis.operators import output_node, placeholders, results, signature_of
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, listed
from graphscope.model import Graph, Ref, Signature, Spec

Side: TypeAlias = Literal["input", "output"]
SIDES: tuple[Side, ...] = ("input", "output")


@dataclass(frozen=True, slots=True)
class Mismatch:
    aspect: Literal["count", "names", "roles", "targets"]
    nodes: tuple[str, ...]
    text: str


def fitting(graph: Graph) -> Signature:
    """A signature with the graph's own names, for one that is known to have fitted."""
    return Signature(*(tuple(Spec("unknown", n) for n in _names(graph, side)) for side in SIDES))


def miscounted(graph: Graph, signature: Signature) -> bool:
    return any(len(_names(graph, side)) != len(_specs(signature, side)) for side in SIDES)


def _names(graph: Graph, side: Side) -> list[str | None]:
    if side == "input":
        return [node.name for node in placeholders(graph)]
    return [str(value) if isinstance(value, Ref) else None for value in results(graph)]


def _specs(signature: Signature, side: Side) -> Sequence[Spec]:
    return signature.inputs if side == "input" else signature.outputs


def mismatch(graph: Graph, signature: Signature, side: Side) -> Mismatch | None:
    names, declared = _names(graph, side), [spec.name for spec in _specs(signature, side)]
    if names == declared:
        return _dangling(graph, side) if graph.signature else None
    odd = (set(names) ^ set(declared)) - {None}
    extra, missing = ([name for name in each if name and name in odd] for each in (names, declared))
    if len(names) != len(declared):
        text = f"it has {counted(len(names), side)} and the signature {len(declared)}"
        if len(extra) + len(missing) == abs(len(names) - len(declared)):
            text += f"; {listed(extra or missing)} {'is' if len(extra or missing) == 1 else 'are'} "
            text += f"only in the {'graph' if extra else 'signature'}"
        output = output_node(graph) if side == "output" else None
        return Mismatch("count", (*extra, *missing, *([output.name] if output else [])), text)
    pairs = enumerate(zip(names, declared, strict=True))
    wrong = [(at, name, spec) for at, (name, spec) in pairs if name and spec and name != spec]
    if not wrong:
        return None
    at, name, spec = wrong[0]
    text = f"{side} {at} is {name}, but the signature says {spec}"
    return Mismatch("names", tuple(name for _, name, _ in wrong), text)


def _dangling(graph: Graph, side: Side) -> Mismatch | None:
    """A spec that names a tensor which the program does not hold."""
    specs = graph.signature.inputs if graph.signature else ()
    if side == "input":
        held = [(node, node.constant) for node in placeholders(graph) if node.type]
        lost = {n.name: c.name for n, c in held if c and c.type is None and c.size is None}
    else:
        inputs = {spec.target for spec in specs} | {spec.name for spec in specs}
        lost = {
            spec.name: spec.target
            for spec in (graph.signature.outputs if graph.signature else ())
            if spec.kind.endswith("_mutation") and spec.name and spec.target
            if spec.target not in inputs
        }
    for name, target in lost.items():
        text = f"the {side} {name} stands for {target!r}, which the program does not have"
        return Mismatch("targets", tuple(lost), text)
    return None


def shifted(timeline: Timeline, side: Side, earlier: Graph, graph: Graph) -> Mismatch | None:
    """ExecuTorch renews a signature by position, so a node that moves takes another's role."""
    if earlier.signature is None:
        return None
    old = _specs(earlier.signature, side)
    new = _specs(own_signature, side) if (own_signature := signature_of(graph)) else old
    roles = [(spec.kind, spec.target) for spec in old]
    names = _names(graph, side)
    if roles[: len(new)] != [(spec.kind, spec.target) for spec in new] or len(set(roles)) < 2:
        return None
    old_names, old_ids, times = _names(earlier, side), names_by_id(earlier), Counter(names)
    old_roles = dict(reversed(list(zip(old_names, roles, strict=False))))

    def earlier_name(name: str) -> str:
        if side == "input" or not graph.ids:
            return name
        sources = origins(ids_of(graph, (name,)), timeline.lineage, old_ids)
        return old_ids[sources[0]] if len(sources) == 1 else ""

    wrong = [
        (name, old_roles[was], role)
        for name, then, role in zip(names, old_names, roles, strict=False)
        if name and times[name] == 1 and (was := earlier_name(name)) != then
        if old_roles.get(was, role) != role
    ]
    if not wrong:
        return None
    name, own, role = wrong[0]
    text = (
        f"the {side} {name}, which was {_role(*own)}, stands where the signature has {_role(*role)}"
    )
    return Mismatch("roles", tuple(name for name, _, _ in wrong), text)


def _role(kind: str, target: str | None) -> str:
    return f"the {kind.replace('_', ' ')} {target!r}" if target else f"a {kind.replace('_', ' ')}"
