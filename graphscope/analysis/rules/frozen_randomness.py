"""The rule `frozen-randomness`: a random op became a constant."""

from collections.abc import Iterator, Sequence
from functools import cache

from graphscope.analysis.diff import Diff
from graphscope.analysis.rules.blame import Fault, Move, blame, by_step, nodes_of
from graphscope.analysis.rules.kin import ids_of, origins
from graphscope.analysis.rules.ops import family
from graphscope.analysis.rules.wording import first_few, who
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding, Graph, Node

RULE = "frozen-randomness"
SWITCHES = ("train", "training", "dropout_p", "dropout")
"""Parameters that, when false or zero, make an operator that torch calls random deterministic."""
OFF_BY_DEFAULT = ("training", "dropout_p")


def frozen_randomness(timeline: Timeline) -> Iterator[Finding]:
    @cache
    def draws(graph: Graph) -> list[str]:
        own = [n.name for n in graph.nodes if n.operator and n.operator.random and _draws(n)]
        below = graph.subgraphs.items()
        return own + [f"{name}/{path}" for name, subgraph in below for path in draws(subgraph)]

    def test(move: Move) -> Sequence[Fault]:
        old = {path: ids_of(move.before, (path,)) for path in draws(move.before)}
        if not old:
            return ()
        among = {id_ for ids in old.values() for id_ in ids}
        kept = set(origins(timeline, ids_of(move.after, draws(move.after)), among))
        if among and kept == among:
            return ()
        levels = timeline.between(move.before, move.after).levels()
        return [
            Fault(
                node.type,
                (before + node.name, *(after + name for name in heirs[:1])),
                text,
                ids=ids,
            )
            for before, after, level in levels
            for node in level.before.nodes
            if (ids := old.get(before + node.name)) is not None and kept.isdisjoint(ids)
            for heirs, text in _frozen(level, node)
        ]

    for step, group in by_step(blame(timeline, test)):
        faults = [each.fault for each in group]
        message = (
            f"{who(timeline, step)} replaced {first_few([fault.text for fault in faults])}; "
            "every run now gives the same draw."
        )
        yield Finding(RULE, "error", step.index, nodes_of(faults), message)


def _draws(node: Node) -> bool:
    arguments = node.arguments()
    parameters = node.operator.parameters if node.operator else ()
    for name in SWITCHES:
        if name in arguments:
            if arguments[name] in (False, 0):
                return False
        elif name in parameters and name in OFF_BY_DEFAULT:
            return False
    return not ("dropout" in family(node) and arguments.get("p") == 0)


def _frozen(diff: Diff, draw: Node) -> Iterator[tuple[list[str], str]]:
    """Yields the new constant that stands for `draw`, or for something computed from it."""
    gone, queue = {draw.name}, [draw.name]
    for name in queue:
        heir = diff.after.by_name.get(diff.matches.get(name) or diff.replaced_by.get(name, ""))
        if heir and (constant := _new_constant(diff, heir)):
            text = f"the random op {draw.name} ({draw.target}) with the constant {constant.name}"
            yield [constant.name], text
            return
        if name in diff.matches:
            continue
        for user in diff.before.users[name]:
            if user in diff.matches and heir is None:
                yield [], f"the random op {draw.name} ({draw.target}) with a literal in {user}"
                return
            if user not in gone and user not in diff.matches:
                gone.add(user)
                queue.append(user)


def _new_constant(diff: Diff, node: Node) -> Node | None:
    """The new node that `node` is computed from, if its value is the same in every run."""
    found, seen, queue = None, {node.name}, [node]
    for each in queue:
        old = diff.before.by_name.get(diff.sources.get(each.name, ""))
        is_new = old is None or old.target != each.target
        if each.op == "placeholder":
            if not is_new and (each.constant is None or each.constant.mutated):
                return None
        elif (each.operator and each.operator.random and _draws(each)) or (
            each.operator and each.operator.dialect in ("higher_order", "module")
        ):
            return None
        # The operand of `zeros_like` gives only a shape.
        inputs = () if family(each).endswith("_like") else each.inputs
        if is_new and not inputs:
            found = found or each
        queue += [
            diff.after.by_name[n] for n in inputs if n not in seen and n in diff.after.by_name
        ]
        seen.update(inputs)
    return found
