"""The rule `frozen-randomness`: a random op became a constant."""

from collections.abc import Iterator, Sequence
from functools import cache

from graphscope.analysis.blame.search import Change, Fault, blame, by_step, nodes_of
from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.lineage import ids_of, origins
from graphscope.analysis.operators import family
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, who
from graphscope.model import Finding, Graph, Node

SWITCHES = ("train", "training", "dropout_p", "dropout")
"""Parameters that, when false or zero, make an operator that torch calls random deterministic."""
OFF_BY_DEFAULT = ("training", "dropout_p")


def frozen_randomness(timeline: Timeline) -> Iterator[Finding]:
    @cache
    def draws(graph: Graph) -> list[str]:
        """The paths of the random ops whose results are used."""
        own = [n.name for n in graph.nodes if n.operator and n.operator.random and _is_draw(n)]
        live = _live(graph) if own else set()
        below = (f"{name}/{path}" for name, sub in graph.subgraphs.items() for path in draws(sub))
        return [*(name for name in own if name in live), *below]

    def test(change: Change) -> Iterator[Fault]:
        old = {path: ids_of(change.before, (path,)) for path in draws(change.before)}
        if not old:
            return
        among = {id_ for ids in old.values() for id_ in ids}
        kept = set(origins(ids_of(change.after, draws(change.after)), timeline.lineage, among))
        if among and kept == among:
            return
        for before, after, level in timeline.between(change.before, change.after).levels():
            live = _live(level.after)
            for node in level.before.nodes:
                ids = old.get(before + node.name)
                if (
                    ids is not None
                    and kept.isdisjoint(ids)
                    and (frozen := _frozen(level, node, live))
                ):
                    heir, what = frozen
                    text = f"the random op {before}{node.name} ({node.target}) with {what}"
                    paths = tuple(dict.fromkeys((before + node.name, after + heir)))
                    yield Fault(node.type, paths, text, ids=ids_of(level.after, (heir,)))

    for step, group in by_step(blame(timeline, test)):
        faults = [each.fault for each in group]
        texts = first_few([fault.text for fault in faults])
        message = f"{who(timeline, step)} replaced {texts} Every run now gives the same draw."
        yield Finding(FROZEN_RANDOMNESS.name, "error", step.index, nodes_of(faults), message)


def _is_draw(node: Node) -> bool:
    if node.operator is None or not node.operator.random:
        return False
    arguments = node.arguments()
    for name in SWITCHES:
        if name in arguments:
            if arguments[name] in (False, 0):
                return False
        elif name in node.operator.parameters and name in OFF_BY_DEFAULT:
            return False
    return not ("dropout" in family(node) and arguments.get("p") == 0)


def _live(graph: Graph) -> set[str]:
    live: set[str] = set()
    for node in reversed(graph.nodes):
        if node.name in live or node.op == "output" or (node.operator and node.operator.writes):
            live.update((node.name, *node.operands))
    return live


def _frozen(diff: Diff, draw: Node, live: set[str]) -> tuple[str, str] | None:
    """The node that has the constant which stands for `draw`, or for a value computed from it."""
    seen, queue = {draw.name}, [draw.name]
    for name in queue:
        match = diff.matches.get(name)
        if match in live:
            old, new = diff.before.by_name[name], diff.after.by_name[match]
            known = {diff.matches.get(each) for each in old.inputs}
            heirs = [match, *(each for each in new.inputs if each not in known)]
            literal = old.target == new.target and len(new.operands) < len(old.operands)
            if literal and len(new.arguments()) >= len(old.arguments()):
                return match, f"a literal in {match}"
        else:
            heirs = [diff.replaced_by.get(name, "")]
            queue += [user for user in diff.before.users[name] if user not in seen]
            seen.update(diff.before.users[name])
        if constant := _new_constant(diff, [heir for heir in heirs if heir in live]):
            node = diff.after.by_name[constant]
            return (
                constant,
                f"{node.target}, a constant" if node.operator else f"the constant {constant}",
            )
    return None


def _new_constant(diff: Diff, heirs: Sequence[str]) -> str | None:
    """The new node that one of `heirs` comes from, if its value is the same in every run."""
    for heir in heirs:
        cone = _cone(diff.after, heir)
        if not any(map(_varies, cone)):
            for node in cone:
                old = diff.before.by_name.get(diff.sources.get(node.name, ""))
                if not _values_read(node) and (old is None or old.target != node.target):
                    return node.name
    return None


def _cone(graph: Graph, name: str) -> list[Node]:
    """A node and all that its value depends on."""
    seen, names = {name}, [name]
    for each in names:
        new = [n for n in _values_read(graph.by_name[each]) if n in graph.by_name and n not in seen]
        seen.update(new)
        names += new
    return [graph.by_name[each] for each in names]


def _values_read(node: Node) -> tuple[str, ...]:
    """The operand of `zeros_like` gives only a shape."""
    return () if family(node).endswith("_like") else node.inputs


def _varies(node: Node) -> bool:
    if node.op == "placeholder":
        return node.constant is None or node.constant.mutated
    opaque = node.operator is not None and node.operator.dialect in ("higher_order", "module")
    return opaque or _is_draw(node)


FROZEN_RANDOMNESS = Rule(
    name="frozen-randomness",
    test=frozen_randomness,
    manual="findings.md#frozen-randomness",
    advice="Make the step skip ops that are tagged `torch.Tag.nondeterministic_seeded`.",
)
