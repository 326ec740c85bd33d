"""Gives each finding a key that is equal for the same fault in another run.

A key is a digest of the rule, the severity, the pass and the nodes. It takes no step index and no
message, since those vary. It is never saved but worked out, so that older files have it too.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from graphscope.analysis.rules import rule_of
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding, Graph, Node, TensorType
from graphscope.model.identity import stable_name

_DIGEST_LENGTH = 16
_NUMBER = re.compile(r"\d+")


def finding_keys(timeline: Timeline, findings: Sequence[Finding]) -> list[str]:
    """One for each of `findings`, which are in step order."""
    roles = cache(_roles)
    steps_by_description: dict[str, list[int]] = defaultdict(list)
    keys = []
    for finding in findings:
        description = json.dumps(_description(timeline, finding, roles))
        # A pass that runs twice may do the same harm twice. Another model's faults do not count.
        earlier_steps = steps_by_description[description]
        repeats = sum(timeline.same_lowering(finding.step, step) for step in earlier_steps)
        earlier_steps.append(finding.step)
        digest = hashlib.sha256(f"{description} {repeats}".encode()).hexdigest()
        keys.append(f"{finding.rule}:{digest[:_DIGEST_LENGTH]}")
    return keys


def remains_of(
    timeline: Timeline, findings: Sequence[Finding], earlier: Timeline, gone: Sequence[Finding]
) -> list[Finding]:
    """The `findings` that are one of the earlier run's `gone` faults, on fewer of its nodes."""
    roles = cache(_roles)
    wholes = [(finding.rule, _description(earlier, finding, roles)) for finding in gone]
    remains = []
    for finding in findings:
        part = _description(timeline, finding, roles)
        if any(rule == finding.rule and _is_part(part, whole) for rule, whole in wholes):
            remains.append(finding)
    return remains


def regrouped(
    timeline: Timeline, findings: Sequence[Finding], other: Timeline, others: Sequence[Finding]
) -> set[Finding]:
    """The `findings` whose every node is a fault of its own that the `others` have too."""
    roles = cache(_roles)
    known: set[str] = set()
    for finding in others:
        known.update(_faults_by_node(other, finding, roles))
    found = set()
    for finding in findings:
        faults = set(_faults_by_node(timeline, finding, roles))
        if faults and faults <= known:
            found.add(finding)
    return found


def _faults_by_node(
    timeline: Timeline, finding: Finding, roles: Callable[[Graph], dict[str, str]]
) -> Iterator[str]:
    rule = rule_of(finding)
    if rule and rule.is_by_node and rule.is_by_node(timeline, finding):
        description = _description(timeline, finding, roles)
        for role in description["nodes"]:
            yield json.dumps([rule.name, description | {"severity": None, "nodes": role}])


def _is_part(part: dict[str, Any], whole: dict[str, Any]) -> bool:
    is_alike = part | {"nodes": None} == whole | {"nodes": None}
    return is_alike and bool(part["nodes"]) and set(part["nodes"]) < set(whole["nodes"])


def _description(
    timeline: Timeline, finding: Finding, roles: Callable[[Graph], dict[str, str]]
) -> dict[str, Any]:
    step = timeline.steps[finding.step]
    backend = timeline.backend_of(finding.step)
    rule = rule_of(finding)
    graphs = [graph for graph in (step.after, step.before) if graph]

    def role_of(path: str) -> str:
        for graph in graphs:
            if path in roles(graph):
                return roles(graph)[path]
        return path

    return {
        "severity": finding.severity,
        "step": stable_name(step),
        "kind": step.kind,
        "method": step.method or "forward",
        "backend": backend.name if backend else None,
        "nodes": sorted(role_of(path) for path in finding.nodes),
        "variant": rule.variant(timeline, finding) if rule and rule.variant else None,
    }


def _roles(graph: Graph) -> dict[str, str]:
    """For each path, what the node is in the model: the second `add` of `layers.0.mlp`, in f32.

    A node's name would not do. Its number moves with an edit anywhere in the model, and some passes
    take that number from a counter of the whole process.
    """
    roles = {}
    for prefix, level in graph.graphs():
        seen: Counter[str] = Counter()
        for node in level.nodes:
            kind = _kind_of(node)
            dtype = node.type.dtype if isinstance(node.type, TensorType) else ""
            roles[prefix + node.name] = f"{prefix} {kind} {seen[kind]} {dtype}"
            seen[kind] += 1
    return roles


def _kind_of(node: Node) -> str:
    module = node.module[-1] if node.module else ""
    if node.op in ("call_function", "call_method"):
        return f"{module} {node.target}"
    return f"{module} {node.op} {_NUMBER.sub('', node.target)}"
