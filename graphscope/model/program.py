"""One model on its way through the steps."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Parent:
    """The program that another split off from."""

    program: int
    step: int
    """The two share those of the parent's steps whose index is at most this."""
    method: str | None = None
    """The method that it became, where several programs were joined as the methods of one."""


@dataclass(frozen=True, slots=True)
class Program:
    """A new one splits off when a step is given an earlier graph, or a backend its own copy."""

    parents: tuple[Parent, ...] = ()
    model: str | None = None
    """On a program that begins with a module or a function: the name of that class or function."""
