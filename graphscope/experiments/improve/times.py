"""Times the programs of two lowerings in turns, and tells a difference from the noise."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from statistics import median

from graphscope.analysis.facts.fixes import Times
from graphscope.execute.runtime.job_file import JobFile, StoredProgram
from graphscope.execute.runtime.jobs import TimeInTurns, Turns
from graphscope.execute.runtime.process import run_in_runtime
from graphscope.execute.runtime.runnable import runtime_files
from graphscope.experiments.improve.calls import Call
from graphscope.experiments.improve.lowering import Lowered

_LEAST_SHARE_OF_TIME = 0.05
_SHARE_OF_TURNS = 0.85
"""The faster program must win this many. By chance, that is 28 of 32 once in 100,000 times."""


def times_in_turns(calls: Sequence[Call], old: Lowered, new: Lowered) -> tuple[Times, ...]:
    """Raises UnrunnableError if this machine's runtime cannot run the programs."""
    with closing(JobFile()) as file:
        olds, news = stored(old, file), stored(new, file)
        jobs = []
        for call in calls:
            inputs = file.add_value(list(call.inputs.args))
            jobs.append(TimeInTurns(olds[call.program], news[call.program], call.method, inputs))
        pairs = zip(calls, run_in_runtime(jobs, file), strict=True)
        return times_of(old, {call: answer for call, answer in pairs if isinstance(answer, Turns)})


def stored(lowered: Lowered, file: JobFile) -> list[StoredProgram]:
    programs = []
    for manager in lowered.managers:
        pte, ptd = runtime_files(manager)
        programs.append(StoredProgram(file.add_bytes(pte), file.add_bytes(ptd) if ptd else None))
    return programs


def times_of(lowered: Lowered, turns: Mapping[Call, Turns]) -> tuple[Times, ...]:
    """Of the methods that were timed. A row's `before` is that of `lowered`."""
    models = {lowered.program_of(facts): facts.figures.model for facts in lowered.analysis.methods}
    return tuple(timed(models.get(call.program), call.method, turns[call]) for call in turns)


def timed(model: str | None, method: str, turns: Turns) -> Times:
    """A difference is beyond the noise if each round shows it, and nearly every turn."""
    every = [turn for one_round in turns.rounds for turn in one_round]
    rounds = [median(turn.second / turn.first for turn in one) for one in turns.rounds]
    wins = sum(turn.second < turn.first for turn in every) / len(every)
    is_faster = max(rounds) < 1 - _LEAST_SHARE_OF_TIME and wins >= _SHARE_OF_TURNS
    is_slower = min(rounds) > 1 + _LEAST_SHARE_OF_TIME and 1 - wins >= _SHARE_OF_TURNS
    before = median(turn.first for turn in every)
    after = before * median(turn.second / turn.first for turn in every)
    return Times(model, method, before, after, len(every), is_faster or is_slower)
