"""The ways in which one graph can disagree with a signature."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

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


class Role(NamedTuple):
    """What an input or an output is for, whichever node it is."""

    kind: str
    target: str | None

    def __str__(self) -> str:
        kind = self.kind.replace("_", " ")
        return f"the {kind} {self.target!r}" if self.target else f"a {kind}"


def roles_of(specs: Sequence[Spec]) -> list[Role]:
    return [Role(spec.kind, spec.target) for spec in specs]


def fitting(graph: Graph) -> Signature:
    """A signature with the graph's own names, for one that is known to have fitted."""
    inputs = tuple(Spec("unknown", name) for name in _names(graph, "input"))
    outputs = tuple(Spec("unknown", name) for name in _names(graph, "output"))
    return Signature(inputs, outputs)


def miscounted(graph: Graph, signature: Signature) -> bool:
    return any(len(_names(graph, side)) != len(_specs(signature, side)) for side in SIDES)


def _names(graph: Graph, side: Side) -> list[str | None]:
    """An output that is a literal has no name."""
    if side == "input":
        return [node.name for node in placeholders(graph)]
    return [str(value) if isinstance(value, Ref) else None for value in results(graph)]


def _specs(signature: Signature, side: Side) -> Sequence[Spec]:
    return signature.inputs if side == "input" else signature.outputs


def mismatch(graph: Graph, signature: Signature, side: Side) -> Mismatch | None:
    names = _names(graph, side)
    declared = [spec.name for spec in _specs(signature, side)]
    if names == declared:
        return _missing_targets(graph, side)
    if len(names) != len(declared):
        return _wrong_count(graph, side, names, declared)
    return _wrong_names(side, names, declared)


def _wrong_count(
    graph: Graph, side: Side, names: list[str | None], declared: list[str | None]
) -> Mismatch:
    extra = _only_in(names, declared)
    missing = _only_in(declared, names)
    text = f"it has {counted(len(names), side)} and the signature {len(declared)}"
    # The names are told only if they account for the whole difference.
    if len(extra) + len(missing) == abs(len(names) - len(declared)):
        odd = extra or missing
        verb = "is" if len(odd) == 1 else "are"
        place = "graph" if extra else "signature"
        text += f"; {listed(odd)} {verb} only in the {place}"
    nodes = [*extra, *missing]
    output = output_node(graph)
    if side == "output" and output is not None:
        nodes.append(output.name)
    return Mismatch("count", tuple(nodes), text)


def _only_in(names: list[str | None], others: list[str | None]) -> list[str]:
    known = set(others)
    return [name for name in names if name and name not in known]


def _wrong_names(
    side: Side, names: list[str | None], declared: list[str | None]
) -> Mismatch | None:
    nodes = []
    texts = []
    for position, (name, expected) in enumerate(zip(names, declared, strict=True)):
        if name and expected and name != expected:
            nodes.append(name)
            texts.append(f"{side} {position} is {name}, but the signature says {expected}")
    return Mismatch("names", tuple(nodes), texts[0]) if nodes else None


def _missing_targets(graph: Graph, side: Side) -> Mismatch | None:
    """A spec that names a tensor which the program does not hold."""
    if graph.signature is None:
        return None
    targets = _missing_constants(graph) if side == "input" else _missing_states(graph.signature)
    if not targets:
        return None
    name, target = next(iter(targets.items()))
    text = f"the {side} {name} stands for {target!r}, which the program does not have"
    return Mismatch("targets", tuple(targets), text)


def _missing_constants(graph: Graph) -> dict[str, str]:
    """Each input that stands for a constant of which nothing was found, with that one's name."""
    missing = {}
    for node in placeholders(graph):
        constant = node.constant
        if node.type and constant and constant.type is None and constant.size is None:
            missing[node.name] = constant.name
    return missing


def _missing_states(signature: Signature) -> dict[str, str]:
    """Each output that is written to something that is no input, with the name of that."""
    inputs = {spec.target for spec in signature.inputs} | {spec.name for spec in signature.inputs}
    missing = {}
    for spec in signature.outputs:
        is_write = spec.kind.endswith("_mutation")
        if is_write and spec.name and spec.target and spec.target not in inputs:
            missing[spec.name] = spec.target
    return missing


def shifted(timeline: Timeline, side: Side, earlier: Graph, graph: Graph) -> Mismatch | None:
    """ExecuTorch renews a signature by position, so a node that moves takes another's role."""
    if earlier.signature is None:
        return None
    roles = roles_of(_specs(earlier.signature, side))
    signature = signature_of(graph)
    new_roles = roles if signature is None else roles_of(_specs(signature, side))
    is_by_position = roles[: len(new_roles)] == new_roles
    if not is_by_position or len(set(roles)) < 2:
        return None

    old_names = _names(earlier, side)
    old_names_by_id = names_by_id(earlier)
    old_roles: dict[str | None, Role] = {}
    for old_name, role in zip(old_names, roles, strict=False):
        old_roles.setdefault(old_name, role)

    def earlier_name(name: str) -> str:
        if side == "input" or not graph.ids:
            return name
        sources = origins(ids_of(graph, (name,)), timeline.lineage, old_names_by_id)
        return old_names_by_id[sources[0]] if len(sources) == 1 else ""

    names = _names(graph, side)
    times = Counter(names)
    nodes = []
    texts = []
    for name, name_in_its_place, role in zip(names, old_names, roles, strict=False):
        if not name or times[name] > 1:
            continue
        old_name = earlier_name(name)
        old_role = old_roles.get(old_name, role)
        if old_name != name_in_its_place and old_role != role:
            nodes.append(name)
            texts.append(
                f"the {side} {name}, which was {old_role}, stands where the signature has {role}"
            )
    return Mismatch("roles", tuple(nodes), texts[0]) if nodes else None
