"""Rules that a user or an installed package writes: functions from a Snapshot to its Nodes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias, overload

from graphscope import model
from graphscope.analysis.analysis import Analysis
from graphscope.analysis.rules import InstalledRules
from graphscope.analysis.rules.own_rule import OwnRule, own_findings
from graphscope.api.snapshot import Node, Recorded, Snapshot
from graphscope.model import SEVERITIES, GraphscopeError, Severity
from graphscope.plugins import entry_points
from graphscope.plugins.entry_points import Entry

RuleFunction: TypeAlias = Callable[[Snapshot], Iterable[Node] | None]


@dataclass(frozen=True, slots=True)
class DescribedRule:
    """What `gs.rule` makes of a function. It can still be called as that function."""

    function: RuleFunction
    name: str | None = None
    severity: Severity = "error"
    message: str | None = None
    advice: str | None = None

    def __call__(self, graph: Snapshot) -> Iterable[Node] | None:
        return self.function(graph)


@overload
def rule(
    function: RuleFunction,
    /,
    *,
    name: str | None = None,
    severity: Severity = "error",
    message: str | None = None,
    advice: str | None = None,
) -> DescribedRule: ...
@overload
def rule(
    *,
    name: str | None = None,
    severity: Severity = "error",
    message: str | None = None,
    advice: str | None = None,
) -> Callable[[RuleFunction], DescribedRule]: ...
def rule(
    function: RuleFunction | None = None,
    /,
    *,
    name: str | None = None,
    severity: Severity = "error",
    message: str | None = None,
    advice: str | None = None,
) -> DescribedRule | Callable[[RuleFunction], DescribedRule]:
    """A decorator that says how the findings of your own rule read.

    `name` takes the place of the function's. `message` follows the sentence that names the step
    and the nodes, and `advice` says what to do.
    """
    if severity not in SEVERITIES:
        raise GraphscopeError(f"no severity named {severity!r}; use {', '.join(SEVERITIES)}")
    for field, text in {"name": name, "message": message, "advice": advice}.items():
        if text is not None and not isinstance(text, str):
            raise GraphscopeError(f"a rule's {field} must be a string, not {text!r}")

    def describe(function: RuleFunction) -> DescribedRule:
        return DescribedRule(_described(function).function, name, severity, message, advice)

    return describe if function is None else describe(function)


def checked(trace: Recorded, function: RuleFunction) -> list[model.Finding]:
    """The findings of `trace.check`, in step order."""
    own = _own_rule(function, None, trace)
    return sorted(own_findings(trace._analysis, own), key=lambda finding: finding.step)


def analysis_with_rules(recording: model.Recording) -> Analysis:
    """The packages are imported when the findings are first asked for."""
    return Analysis(recording, installed_rules=_installed_rules)


def _installed_rules() -> InstalledRules:
    loaded = entry_points.load(entry_points.RULES, _registered)
    # A package may name one rule alone and in a list too.
    rules = {(own.full_name, id(function)): own for function, own in loaded.records}
    packages = entry_points.packages_with(entry_points.RULES)
    return InstalledRules(tuple(rules.values()), loaded.gaps, packages)


def _registered(entry: Entry, function: object) -> tuple[object, OwnRule]:
    return function, replace(_own_rule(function, entry.point.name, None), package=entry.package)


def _described(function: object) -> DescribedRule:
    if isinstance(function, DescribedRule):
        return function
    if not callable(function):
        raise GraphscopeError(
            f"a rule must be a function that takes a Snapshot and gives Nodes, not {function!r}"
        )
    return DescribedRule(function)


def _name_of(function: object, entry_name: str | None) -> str:
    """A function with no name of its own, such as a lambda, has that of its entry point."""
    name = getattr(function, "__name__", None)
    if entry_name is not None and name in (None, "<lambda>"):
        return entry_name
    return str(name or type(function).__name__)


def _own_rule(function: object, entry_name: str | None, trace: Recorded | None) -> OwnRule:
    described = _described(function)
    name = described.name or _name_of(described.function, entry_name)

    def breaking(graph: model.Graph) -> list[str]:
        given = described(Snapshot(graph, "snapshot", trace))
        if given is None:
            return []
        is_many = isinstance(given, Iterable) and not isinstance(given, str)
        nodes = list(given) if is_many else [given]
        paths = []
        for node in nodes:
            if not isinstance(node, Node):
                raise GraphscopeError(f"the rule {name} must give Nodes, not {node!r}")
            paths.append(node.path)
        return paths

    return OwnRule(name, breaking, described.severity, described.message or "", described.advice)
