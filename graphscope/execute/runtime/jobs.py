"""What the runtime's worker can be asked to do, and what it answers."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from graphscope.execute.runtime.job_file import Stored, StoredProgram


@dataclass(frozen=True, slots=True)
class RunMethod:
    """Answered by Outputs."""

    program: StoredProgram
    method: str
    inputs: Stored
    afresh: bool = False
    """It loads the program anew. Otherwise its buffers are as the job before left them."""


@dataclass(frozen=True, slots=True)
class ProbeMethod:
    """Runs a method up to each of some instructions in turn. Answered by Probes."""

    run: RunMethod
    instructions: tuple[int, ...]
    earlier: tuple[Stored, ...] = ()
    """The inputs of the calls that come first, for a method with state."""


@dataclass(frozen=True, slots=True)
class TimeMethod:
    """Answered by Times. The program must be one that `with_leading_jumps` gave."""

    run: RunMethod


@dataclass(frozen=True, slots=True)
class TimeInTurns:
    """Times a method of two programs, whose runs take turns. Answered by Turns."""

    first: StoredProgram
    second: StoredProgram
    method: str
    inputs: Stored


@dataclass(frozen=True, slots=True)
class RunReferenceModel:
    """Answered by Outputs."""

    module: str
    """As a backend's ReferenceModel names it."""
    compiled: Stored
    inputs: Stored


RuntimeJob: TypeAlias = RunMethod | ProbeMethod | TimeMethod | TimeInTurns | RunReferenceModel


@dataclass(frozen=True, eq=False)
class Outputs:
    values: list[Any]


@dataclass(frozen=True, eq=False)
class Probe:
    instruction: int
    position: int
    """Among the instruction's results."""
    value: Any


@dataclass(frozen=True, eq=False)
class Probes:
    probes: list[Probe]


@dataclass(frozen=True, slots=True)
class Times:
    """In seconds."""

    whole: float
    by_instruction: dict[int, float]
    """A branch or a loop has its time on its first instruction."""
    runs: tuple[float, ...]
    """The time of each whole run. `whole` is their median."""


@dataclass(frozen=True, slots=True)
class Turn:
    """The CPU seconds of one run of each program, taken one just after the other."""

    first: float
    second: float


@dataclass(frozen=True, slots=True)
class Turns:
    rounds: tuple[tuple[Turn, ...], ...]
    """For each round, both programs were loaded anew."""


@dataclass(frozen=True, slots=True)
class NoResult:
    reason: str = ""
    """In graphscope's words. Empty if `said` is all that there is to say."""
    said: str = ""
    """What the runtime logged and raised."""
    refused: bool = False
    """The program is at fault, as opposed to this machine's runtime or the circumstances."""
    instruction: int | None = None
    """The one that failed."""

    def __str__(self) -> str:
        return ": ".join(words for words in (self.reason, self.said) if words)


Answer: TypeAlias = Outputs | Probes | Times | Turns | NoResult

INTERRUPTED = NoResult("the recording was interrupted before it ran")
