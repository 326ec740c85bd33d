"""A reader raises these to say what is wrong with a file, and where in it."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager


class BadFileError(Exception):
    """The cause alone: `load` puts the file's name before it."""


class DamagedError(BadFileError):
    """A part of the file is not what its format says."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.places: list[str] = []

    def within(self, place: str) -> "DamagedError":
        """Adds the next outer place, on the error's way up."""
        self.places.insert(0, place)
        return self

    def __str__(self) -> str:
        places = self.places
        if len(places) >= 8:
            places = [*places[:4], "…", places[-1]]
        where = f" at {' > '.join(places)}" if places else ""
        return f"it is damaged{where}: {self.problem}"


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Names `place` in any damage that is found inside the block."""
    try:
        yield
    except DamagedError as error:
        raise error.within(place) from None


def quoted(value: object) -> str:
    """A value from a file, short and with control characters escaped, fit for a message."""
    short = reprlib.Repr()
    short.maxlevel = 2
    short.maxstring = 80
    return short.repr(value)


def expected(what: str, found: object) -> DamagedError:
    return DamagedError(f"expected {what}, found {quoted(found)}")


def refuse_newer(what: str, version: int, newest: int) -> None:
    if version > newest:
        raise BadFileError(
            f"it is in {what} version {quoted(version)}, newer than version {newest}, "
            "which this graphscope reads; upgrade graphscope-fx"
        )
