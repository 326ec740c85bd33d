"""Makes a Fix of a trial that gains, and words its message."""

from collections.abc import Collection, Sequence

from graphscope.analysis.facts.fixes import FixFacts, Topic
from graphscope.experiments.improve.remedies.changes import Change, main_gain
from graphscope.experiments.improve.remedies.table import edit_of
from graphscope.experiments.improve.remedies.trials import Measured, Trial
from graphscope.experiments.improve.search import Tried


def tried_of(trial: Trial, found: Measured, wanted: Collection[Topic]) -> Tried | None:
    """`found` holds the trial against the user's own lowering."""
    gain = main_gain(found.changes, wanted)
    if gain is None or not found.results.is_same:
        return None
    edit = edit_of(trial.chosen)
    steps = tuple(remedy.name for remedy in trial.chosen)
    facts = FixFacts(gain.topic, _message(trial, found, gain), edit.code, steps, times=found.times)
    return Tried(facts, edit, trial.lowered)


def _message(trial: Trial, found: Measured, main: Change) -> str:
    gains = [main, *(change for change in found.changes if change.is_gain and change != main)]
    losses = [change for change in found.changes if not change.is_gain]
    subject = "One pass takes" if len(trial.chosen) == 1 else f"{len(trial.chosen)} passes take"
    sentences = [f"{subject} {_joined(gains)}"]
    if losses:
        sentences.append(f"The cost is that it takes {_joined(losses)}")
    sentences.append(found.results.phrase[0].upper() + found.results.phrase[1:])
    sentences += [f"{remedy.name} {remedy.purpose}" for remedy in trial.chosen]
    if not trial.is_verified:
        sentences.append("The search ended before a verified lowering had confirmed this")
    return " ".join(f"{sentence}." for sentence in sentences)


def _joined(found: Sequence[Change]) -> str:
    *earlier, last = map(str, found)
    return f"{', '.join(earlier)} and {last}" if earlier else last
