"""`--rule module:function`: imports a user's rules, and adds their findings to a trace."""

import os
import pkgutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace

from graphscope.api.own_rules import RuleFunction, checked
from graphscope.api.trace import Trace, analysis_of
from graphscope.model import Finding, GraphscopeError
from graphscope.plugins.guard import reason_of


def imported_rules(names: Sequence[str]) -> dict[str, RuleFunction]:
    """As under `python -m`, a module may be in the working folder."""
    if names and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    return {name: _imported(name) for name in names}


def _imported(name: str) -> RuleFunction:
    module, _, function = name.partition(":")
    if not all(word.isidentifier() for word in f"{module}.{function}".split(".")):
        raise GraphscopeError(f"--rule takes module:function, such as rules:no_tanh, not {name!r}")
    with _users_code(f"the rule {name} could not be imported"):
        rule: RuleFunction = pkgutil.resolve_name(name)
    if not callable(rule):
        raise GraphscopeError(
            f"the rule {name} must be a function of a Snapshot, but its type is "
            f"{type(rule).__name__}"
        )
    return rule


def with_rules(trace: Trace, rules: Mapping[str, RuleFunction]) -> tuple[Trace, list[str]]:
    """The trace with their findings among its own, and a sentence for each rule that failed."""
    if not rules:
        return trace, []
    found: list[Finding] = []
    failures = []
    for name, rule in rules.items():
        try:
            with _users_code(f"the rule {name} failed"):
                found += checked(trace, rule)
        except GraphscopeError as error:
            failures.append(str(error))
    recording = analysis_of(trace).with_summary()
    assert recording.summary is not None
    # An installed package may have applied the same rule already.
    findings = tuple(dict.fromkeys((*recording.summary.findings, *found)))
    extended = replace(recording, summary=replace(recording.summary, findings=findings))
    return Trace(lambda: extended), failures


@contextmanager
def _users_code(failure: str) -> Iterator[None]:
    """What it prints stays out of the report, and a `sys.exit(0)` in it must not pass the check."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise GraphscopeError(f"{failure}: {reason_of(error)}") from error
