"""Runs an installed package's code, and turns whatever that raises into an error that names it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

_MAX_MESSAGE = 300


class PackageError(Exception):
    """Its message is the trace's gap."""


@contextmanager
def code_of(package: str, what: str) -> Iterator[None]:
    """`what` is the part that runs: `the rule no_tanh`. Only an interrupt passes through.

    With no `package` the code is graphscope's own, and its exceptions are left as they are.
    """
    try:
        yield
    except BaseException as error:
        if not package or isinstance(error, KeyboardInterrupt):
            raise
        raise PackageError(f"{what} of the package {package} failed: {reason_of(error)}") from error


def reason_of(error: BaseException) -> str:
    with suppress(Exception, SystemExit):  # Printing an exception runs its author's code.
        return f"{type(error).__name__}: {str(error)[:_MAX_MESSAGE]}"
    return type(error).__name__
