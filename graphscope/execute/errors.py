"""Says why a graph gave no result."""

from dataclasses import dataclass, replace


@dataclass(eq=False)
class UnrunnableError(Exception):
    reason: str
    """In graphscope's own words."""
    said: str = ""
    """Words from outside, such as the message of an op's exception."""

    def __post_init__(self) -> None:
        # An exception is copied and pickled by calling its class with these.
        self.args = self.reason, self.said

    def __str__(self) -> str:
        return f"{self.reason}: {self.said}" if self.said else self.reason


@dataclass(eq=False)
class StoppedError(UnrunnableError):
    """An op crashed, or had not finished at the deadline."""

    node: str = ""
    """The op's path. For an op inside a loop, it is the loop's."""
    ending: str = ""
    """What became of it: `crashed with SIGSEGV`."""
    timed_out: bool = False


def stopped(node: str, ending: str) -> StoppedError:
    return StoppedError(f"{node} {ending}", node=node, ending=ending)


def timed_out(node: str, time_limit: float) -> UnrunnableError:
    """`node` is empty if no op was running."""
    if not node:
        return UnrunnableError(f"the run gave no result within {time_limit:.0f} s")
    return replace(stopped(node, f"was still running after {time_limit:.0f} s"), timed_out=True)
