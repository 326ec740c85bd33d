"""The rule `signature-mismatch`: a program's inputs or outputs disagree with its signature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeAlias

from graphscope.analysis.rules.kin import grew_from, ids_of, origins
from graphscope.analysis.rules.ops import output_node, placeholders, results
from graphscope.analysis.rules.stretches import methods, part, stretches
from graphscope.analysis.rules.wording import counted, listed, who
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding, Graph, Ref, Signature, Spec, Step

RULE = "signature-mismatch"
Side: TypeAlias = Literal["input", "output"]
SIDES: tuple[Side, ...] = ("input", "output")


@dataclass(frozen=True, slots=True)
class Mismatch:
    aspect: Literal["count", "names", "roles"]
    nodes: tuple[str, ...]
    text: str


@dataclass(frozen=True, slots=True)
class Sighting:
    """A place where a graph had to fit a signature."""

    graph: Graph
    signature: Signature
    method: str | None
    moment: int
    """Its position in `Timeline.moments`."""
    earlier: Graph | None = None
    """The program that it was made from, if that is known."""


def signature_mismatch(timeline: Timeline) -> Iterator[Finding]:
    reported: set[tuple[int, Side]] = set()
    for sighting in _sightings(timeline):
        for side in SIDES:
            if finding := _judge(timeline, sighting, side):
                if (finding.step, side) not in reported:
                    yield finding
                reported.add((finding.step, side))


def _sightings(timeline: Timeline) -> Iterator[Sighting]:
    """Programs at the end of a stretch, those that stages are given, and those that failed."""
    moment = {(step.index, side): at for at, (step, side) in enumerate(timeline.moments)}
    for stretch in stretches(timeline):
        if stretch.after.signature and stretch.steps[0].kind != "preprocess":
            end = moment[stretch.steps[-1].index, "after"]
            yield Sighting(
                stretch.after, stretch.after.signature, stretch.method, end, stretch.before
            )
    for step in timeline.steps:
        for prefix, graph in methods(step.before) if step.before else ():
            method = prefix.removesuffix("/") or step.method
            if graph.signature and step.parent is None:
                yield Sighting(graph, graph.signature, method, moment[step.index, "before"])
            if graph.signature and step.error and (last := _last_pass(timeline, step, method)):
                _, left = part(last.after, method)
                if left and _count(left, graph.signature) and not left.signature:
                    yield Sighting(left, graph.signature, method, moment[last.index, "after"])


def _last_pass(timeline: Timeline, failed: Step, method: str | None) -> Step | None:
    """The pass after which a stage could not build its program."""
    children = timeline.children(failed.index)
    if (
        failed.kind not in ("stage", "pass")
        or not children
        or children[-1].method not in (None, method)
    ):
        return None
    last = children[-1]
    return last if last.kind == "pass" and not last.error else None


def _count(graph: Graph, signature: Signature) -> bool:
    return any(len(_names(graph, side)) != len(_specs(signature, side)) for side in SIDES)


def _judge(timeline: Timeline, sighting: Sighting, side: Side) -> Finding | None:
    signature = sighting.signature
    mismatch = _mismatch(sighting.graph, signature, side)
    if mismatch is None and sighting.earlier and sighting.earlier.signature:
        mismatch = _shifted(timeline, sighting.earlier, sighting.graph, side)
        signature = sighting.earlier.signature
    if mismatch is None:
        return None
    aspect = mismatch.aspect

    @cache
    def fault(graph: Graph) -> Mismatch | None:
        if aspect == "roles" and sighting.earlier:
            return _shifted(timeline, sighting.earlier, graph, side)
        found = _mismatch(graph, graph.signature or signature, side)
        return found if found and (aspect == "names" or found.aspect == "count") else None

    step, seen = None, sighting.graph
    for candidate in _leading_to(timeline, sighting):
        (_, before), (_, after) = (
            part(g, sighting.method) for g in (candidate.before, candidate.after)
        )
        if after is None or not grew_from(timeline, seen, after):
            continue
        if fault(after) and (before is None or not fault(before)):
            # A step ends after those inside it, which are asked next.
            if step is None or step in timeline.ancestors(candidate.index):
                step, mismatch = candidate, fault(after) or mismatch
        if step and candidate.index < step.index:
            break
    sighted, _ = timeline.moments[sighting.moment]
    if step is None:
        message = f"In the program given to {sighted.name}, {mismatch.text}."
        return Finding(RULE, "error", sighted.index, mismatch.nodes, message)
    prefix, after = part(step.after, sighting.method)
    # Most of torch reads outputs by position, and a pass on a bare GraphModule cannot know better.
    renamed = aspect == "names" and side == "output"
    if renamed and not sighted.error and not (after and after.signature and step.kind != "stage"):
        return None
    message = f"After {who(timeline, step)}, {mismatch.text}.".replace("After An ", "After an ")
    nodes = tuple(prefix + name for name in mismatch.nodes)
    return Finding(
        RULE, "warning" if renamed and not sighted.error else "error", step.index, nodes, message
    )


def _leading_to(timeline: Timeline, sighting: Sighting) -> Iterator[Step]:
    """The steps that had changed a graph by then, the last to end first."""
    for step, side in reversed(timeline.moments[: sighting.moment + 1]):
        if side == "after" and step.before is not step.after:
            if step.method in (None, sighting.method) or sighting.method is None:
                yield step


def _names(graph: Graph, side: Side) -> list[str | None]:
    if side == "input":
        return [node.name for node in placeholders(graph)]
    return [str(value) if isinstance(value, Ref) else None for value in results(graph)]


def _specs(signature: Signature, side: Side) -> Sequence[Spec]:
    return signature.inputs if side == "input" else signature.outputs


def _mismatch(graph: Graph, signature: Signature, side: Side) -> Mismatch | None:
    names, declared = _names(graph, side), [spec.name for spec in _specs(signature, side)]
    if names == declared:
        return None
    extra = [name for name in names if name and name not in declared]
    missing = [name for name in declared if name and name not in names]
    if len(names) != len(declared):
        text = f"the graph has {counted(len(names), side)} but its signature has {len(declared)}"
        if len(extra) + len(missing) == abs(len(names) - len(declared)):
            text += f": {listed(extra or missing)} {'is' if len(extra or missing) == 1 else 'are'} "
            text += f"only in the {'graph' if extra else 'signature'}"
        output = output_node(graph) if side == "output" else None
        return Mismatch("count", (*extra, *missing, *([output.name] if output else [])), text)
    pairs = enumerate(zip(names, declared, strict=True))
    wrong = [(at, name, spec) for at, (name, spec) in pairs if name and spec and name != spec]
    if not wrong:
        return None
    at, name, spec = wrong[0]
    text = f"{side} {at} of the graph is {name}, but its signature says {spec}"
    return Mismatch("names", tuple(name for _, name, _ in wrong), text)


def _shifted(timeline: Timeline, earlier: Graph, graph: Graph, side: Side) -> Mismatch | None:
    """ExecuTorch renews a signature by position, so a node that moves takes another's role."""
    if earlier.signature is None:
        return None
    old = _specs(earlier.signature, side)
    new = _specs(graph.signature, side) if graph.signature else old
    roles = [(spec.kind, spec.target) for spec in old]
    names = _names(graph, side)
    if roles[: len(new)] != [(spec.kind, spec.target) for spec in new] or len(set(roles)) < 2:
        return None
    old_names = _names(earlier, side)
    wrong = []
    for name, then, role in zip(names, old_names, roles, strict=False):
        was = name if side == "input" else _earlier_name(timeline, earlier, graph, name)
        if name and was != then and was in old_names:
            own = roles[old_names.index(was)]
            if own != role and (side == "input" or names.count(name) == 1):
                wrong.append((name, own, role))
    if not wrong:
        return None
    name, own, role = wrong[0]
    text = (
        f"the {side} {name}, which was {_role(*own)}, stands where the signature has {_role(*role)}"
    )
    return Mismatch("roles", tuple(name for name, _, _ in wrong), text)


def _earlier_name(timeline: Timeline, earlier: Graph, graph: Graph, name: str | None) -> str | None:
    if name is None or not graph.ids:
        return name
    old = {id_: node.name for id_, node in zip(earlier.ids, earlier.nodes, strict=False)}
    sources = origins(timeline, ids_of(graph, (name,)), old)
    return old[sources[0]] if len(sources) == 1 else None


def _role(kind: str, target: str | None) -> str:
    return f"the {kind.replace('_', ' ')} {target!r}" if target else f"a {kind.replace('_', ' ')}"
