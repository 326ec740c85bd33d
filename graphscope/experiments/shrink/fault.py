"""The faults that a trial shows, and whether two trials show the same one."""

import re
import traceback
from dataclasses import dataclass
from difflib import SequenceMatcher

from graphscope.analysis import rules
from graphscope.analysis.analysis import Analysis
from graphscope.analysis.timeline import Side
from graphscope.capture.steps.failures import chain
from graphscope.experiments.trial import Trial
from graphscope.model import Finding, NotFoundError
from graphscope.model.identity import StepIdentity

_COMPARED_LETTERS = 200
_LEAST_LIKENESS = 0.6


@dataclass(frozen=True, slots=True)
class RootCause:
    """The exception at the end of a chain of causes."""

    type_name: str
    file: str | None
    line: int | None
    message: str

    def is_same(self, other: "RootCause") -> bool:
        if (self.type_name, self.file, self.line) != (other.type_name, other.file, other.line):
            return False
        # One line may raise for many reasons, as the line that calls every native kernel does.
        # Only the message tells those apart, and it has the names and sizes of its own graph.
        own = _without_digits(self.message)[:_COMPARED_LETTERS]
        others = _without_digits(other.message)[:_COMPARED_LETTERS]
        return SequenceMatcher(None, own, others).ratio() > _LEAST_LIKENESS


@dataclass(frozen=True, slots=True)
class Fault:
    """An exception, or else an error or a warning of a rule."""

    analysis: Analysis
    finding: Finding | None
    """None for an exception from outside every step."""
    cause: RootCause | None = None
    """None if the lowering did not raise."""

    @property
    def is_error(self) -> bool:
        return self.finding is None or self.finding.severity == "error"

    @property
    def rule(self) -> str | None:
        return None if self.finding is None else self.finding.rule

    @property
    def needs_verify(self) -> bool:
        if self.cause is not None or self.finding is None:
            return False
        rule = rules.rule_of(self.finding)
        return rule is None or "verify" in rule.needs

    @property
    def pass_name(self) -> str | None:
        """The name of the step at fault, if that is a pass which can be called again."""
        if self.finding is None:
            return None
        step = self.analysis.steps[self.finding.step]
        return step.name if step.kind == "pass" and step.callee else None

    @property
    def message(self) -> str:
        if self.cause is not None:
            return f"{self.cause.type_name}: {self.cause.message}"
        assert self.finding is not None
        return self.finding.message

    def is_same(self, other: "Fault") -> bool:
        if self.cause is not None and other.cause is not None:
            in_steps = self.finding is not None and other.finding is not None
            if in_steps and not self._step().same_callee(other._step()):
                return False
            return self.cause.is_same(other.cause)
        if self.cause is not None or other.cause is not None:
            return False
        assert self.finding is not None and other.finding is not None
        return (
            self.finding.rule == other.finding.rule
            and self.finding.severity == other.finding.severity
            and self._step().same_callee(other._step())
        )

    def origins(self) -> set[str]:
        """The names, in the program that was lowered, of the ops that its first node came from."""
        if self.finding is None or not self.finding.nodes:
            return set()
        return origins(self.analysis, self.finding.step, self.finding.nodes[0])

    def _step(self) -> StepIdentity:
        assert self.finding is not None
        return self.analysis.identity(self.finding.step)


def origins(analysis: Analysis, index: int, path: str, side: Side | None = None) -> set[str]:
    """The names, in the program that was lowered, of the ops that a step's node came from."""
    try:
        history = analysis.history(index, path, side)
    except NotFoundError:
        return set()
    return {place.path.rpartition("/")[2] for place in history.origins}


def faults_of(trial: Trial) -> list[Fault]:
    """The trial's exception if it has one. Else its errors and warnings, the gravest first."""
    analysis = trial.analysis
    if trial.error is not None:
        return [Fault(analysis, _finding_on_exception(analysis), root_cause(trial.error))]
    findings = [finding for finding in analysis.findings if finding.severity != "note"]
    findings.sort(key=lambda finding: rules.rank(finding.rule, finding.severity))
    return [Fault(analysis, finding) for finding in findings]


def _finding_on_exception(analysis: Analysis) -> Finding | None:
    for finding in analysis.findings:
        rule = rules.rule_of(finding)
        if rule is not None and rule.reports_exceptions and finding.severity == "error":
            return finding
    return None


def root_cause(error: Exception) -> RootCause:
    root = chain(error)[-1]
    # FX's interpreter appends the node that it was running, and its graph.
    message = str(root).partition("While executing")[0].rstrip()
    frames = traceback.extract_tb(root.__traceback__)
    # The code that FX generates has another name and other lines for each graph.
    written = [frame for frame in frames if not frame.filename.startswith("<eval_with_key>")]
    if not written:
        return RootCause(type(root).__name__, None, None, message)
    return RootCause(type(root).__name__, written[-1].filename, written[-1].lineno, message)


def _without_digits(text: str) -> str:
    return re.sub(r"\d+", "", text)
