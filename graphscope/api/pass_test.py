"""`Step.save_test`, and the SavedTest that it gives."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from graphscope import formats
from graphscope.analysis import rules
from graphscope.analysis.analysis import Analysis
from graphscope.analysis.wording import counted
from graphscope.formats.paths import StrPath, expanded
from graphscope.formats.writing import check_writable
from graphscope.model.text import visible

if TYPE_CHECKING:
    from graphscope.experiments.rerun.excuses import Excuses
    from graphscope.experiments.rerun.kept import KeptStep


@dataclass(frozen=True, slots=True, repr=False)
class SavedTest:
    """A pytest file for one pass."""

    path: Path
    text: str
    ops: int
    """How many the test's graph has."""
    fails: bool | None
    """Whether it fails with the pass as it is now. None if it could not be run."""
    notes: tuple[str, ...]
    """What was tried, and what was not."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        size = f"{counted(len(self.text.splitlines()), 'line')}, {counted(self.ops, 'op')}"
        return visible(" ".join([f"{self.path}: {size}.", *self.notes]))


def save_test(
    kept: "KeptStep",
    analysis: Analysis,
    index: int,
    path: StrPath,
    excuses: "Excuses | None" = None,
) -> SavedTest:
    """If this raises, nothing is written."""
    from graphscope.experiments.pass_test.overwriting import check_replaceable
    from graphscope.experiments.pass_test.writer import written_test

    check_writable(path)
    check_replaceable(expanded(path), kept)
    broken = _broken_rules(analysis, index)
    test = written_test(kept, broken, excuses)
    notes = test.notes if broken else (*test.notes, *_runs_at_fault(analysis, index))
    formats.write_atomically(path, test.text.encode())
    return SavedTest(expanded(path), test.text, test.ops, test.fails, notes)


def _broken_rules(analysis: Analysis, index: int) -> list[str]:
    """Those of the errors and warnings on this step or inside it, the gravest first."""
    findings = []
    for finding in analysis.findings:
        is_inside = any(step.index == index for step in analysis.around(finding.step))
        if is_inside and finding.severity != "note":
            findings.append(finding)
    findings.sort(key=lambda finding: rules.rank(finding.rule, finding.severity))
    return list(dict.fromkeys(finding.rule for finding in findings))


def _runs_at_fault(analysis: Analysis, index: int) -> list[str]:
    """`trace.find` gives the first run of a pass, and the fault may be in a later one."""
    name = analysis.steps[index].name
    for step in analysis.steps:
        if step.name == name and _broken_rules(analysis, step.index):
            return [f"This run has no finding, but step {step.index}, another run of it, has."]
    return []
