"""The rule `frozen-randomness`: a random op became a constant."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from graphscope.analysis.blame.search import Change, Fault, blame, by_step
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


class _StandIn(NamedTuple):
    """The node that has the constant which took the place of a random op."""

    name: str
    description: str


def frozen_randomness(timeline: Timeline) -> Iterator[Finding]:
    @cache
    def draws(graph: Graph) -> list[str]:
        """The paths of the random ops whose results are used."""
        paths = [node.name for node in graph.nodes if _is_draw(node)]
        if paths:
            live = _live(graph)
            paths = [name for name in paths if name in live]
        for name, subgraph in graph.subgraphs.items():
            paths += [f"{name}/{path}" for path in draws(subgraph)]
        return paths

    def test(change: Change) -> Iterator[Fault]:
        old_draws = draws(change.before)
        if not old_draws:
            return
        old_ids = set(ids_of(change.before, old_draws))
        new_ids = ids_of(change.after, draws(change.after))
        kept = set(origins(new_ids, timeline.lineage, old_ids))
        gone = {path for path in old_draws if kept.isdisjoint(ids_of(change.before, (path,)))}
        if gone:
            yield from _frozen(timeline.between(change.before, change.after), gone)

    for group in by_step(blame(timeline, test)):
        message = (
            f"{who(timeline, group.step)} replaced {first_few(group.texts)} "
            "Every run now gives the same draw."
        )
        yield Finding(FROZEN_RANDOMNESS.name, "error", group.step.index, group.nodes, message)


def _frozen(diff: Diff, draws: set[str]) -> Iterator[Fault]:
    """Those of the random ops at the paths `draws` for which a constant now stands."""
    for old_prefix, new_prefix, level in diff.levels():
        live = _live(level.after)
        for node in level.before.nodes:
            path = old_prefix + node.name
            if path in draws and (stand_in := _stand_in(level, node, live)):
                text = f"the random op {path} ({node.target}) with {stand_in.description}"
                paths = tuple(dict.fromkeys((path, new_prefix + stand_in.name)))
                yield Fault(node.type, paths, text, ids=ids_of(level.after, (stand_in.name,)))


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
    """The nodes that the results, or some write, depend on."""
    live: set[str] = set()
    for node in reversed(graph.nodes):
        if node.name in live or node.op == "output" or (node.operator and node.operator.writes):
            live.update((node.name, *node.operands))
    return live


def _stand_in(diff: Diff, draw: Node, live: set[str]) -> _StandIn | None:
    """The constant that stands for `draw`, or for a value that was computed from it."""
    seen = {draw.name}
    queue = [draw.name]
    for name in queue:
        match = diff.matches.get(name)
        if match in live:
            old, new = diff.before.by_name[name], diff.after.by_name[match]
            if _reads_a_literal_now(old, new):
                return _StandIn(match, f"a literal in {match}")
            old_inputs = {diff.matches.get(source) for source in old.inputs}
            heirs = [match, *(source for source in new.inputs if source not in old_inputs)]
        else:
            heirs = [diff.replaced_by[name]] if name in diff.replaced_by else []
            queue += [user for user in diff.before.users[name] if user not in seen]
            seen.update(diff.before.users[name])
        if node := _new_constant(diff, [heir for heir in heirs if heir in live]):
            if node.operator:
                return _StandIn(node.name, f"{node.target}, a constant")
            return _StandIn(node.name, f"the constant {node.name}")
    return None


def _reads_a_literal_now(old: Node, new: Node) -> bool:
    """Whether the same op has all of its arguments still, but fewer of them are nodes."""
    if old.target != new.target or len(new.operands) >= len(old.operands):
        return False
    return len(new.arguments()) >= len(old.arguments())


def _new_constant(diff: Diff, heirs: Sequence[str]) -> Node | None:
    """The new node that one of `heirs` comes from, if its value is the same in every run."""
    for heir in heirs:
        dependencies = _with_dependencies(diff.after, heir)
        if any(_varies(node) for node in dependencies):
            continue
        for node in dependencies:
            if not _values_read(node) and _is_new(diff, node):
                return node
    return None


def _is_new(diff: Diff, node: Node) -> bool:
    if node.name not in diff.sources:
        return True
    return diff.before.by_name[diff.sources[node.name]].target != node.target


def _with_dependencies(graph: Graph, name: str) -> list[Node]:
    """A node and all that its value depends on."""
    seen = {name}
    nodes = [graph.by_name[name]]
    for node in nodes:
        for source in _values_read(node):
            if source in graph.by_name and source not in seen:
                seen.add(source)
                nodes.append(graph.by_name[source])
    return nodes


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
