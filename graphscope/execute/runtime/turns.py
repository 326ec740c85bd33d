"""Times two programs against each other, in runs that take turns.

A machine's speed drifts by more than most gains, and the drift hits two neighbouring runs alike.
Where a program lies in memory matters too, so each round loads both anew.
"""

import time
from collections.abc import Callable
from typing import IO, Any

from graphscope.execute.runtime.instructions import LoadedProgram
from graphscope.execute.runtime.job_file import StoredProgram
from graphscope.execute.runtime.jobs import TimeInTurns, Turn, Turns

_ROUNDS = 4
_TURNS_IN_A_ROUND = 8
_SECONDS_OF_A_TURN = 0.004
"""A faster method is run several times in a row."""


def time_in_turns(
    job: TimeInTurns, job_file: IO[bytes], bindings: Any, show_life: Callable[[], None]
) -> Turns:
    # Threads spin while they wait for work, and that would count as CPU time.
    bindings._unsafe_reset_threadpool(1)
    inputs = job.inputs.load(job_file)

    def load(stored: StoredProgram) -> LoadedProgram:
        pte = stored.pte.read(job_file)
        ptd = stored.ptd.read(job_file) if stored.ptd else None
        program = LoadedProgram(bindings._load_for_executorch_from_buffer(pte, ptd), pte, ptd)
        program.module.run_method(job.method, inputs)  # The first run packs the weights.
        show_life()
        return program

    def seconds(program: LoadedProgram) -> float:
        runs, start = 0, time.process_time()
        while (spent := time.process_time() - start) < _SECONDS_OF_A_TURN:
            program.module.run_method(job.method, inputs, clone_outputs=False)
            runs += 1
        show_life()
        return spent / max(runs, 1)

    def one_round(one: StoredProgram, other: StoredProgram) -> list[tuple[float, float]]:
        earlier, later = load(one), load(other)
        return [(seconds(earlier), seconds(later)) for _ in range(_TURNS_IN_A_ROUND)]

    rounds = []
    for _ in range(_ROUNDS // 2):
        rounds.append(tuple(Turn(a, b) for a, b in one_round(job.first, job.second)))
        rounds.append(tuple(Turn(a, b) for b, a in one_round(job.second, job.first)))
    return Turns(tuple(rounds))
