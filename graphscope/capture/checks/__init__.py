"""The checks that need live graphs: inferred types always, and values under `verify`."""

from graphscope.capture.checks.inputs import given_inputs
from graphscope.capture.checks.stale_types import TypeObserver
from graphscope.capture.checks.values import ValueObserver
from graphscope.capture.observer import Observer


def observers(verify: object) -> list[Observer]:
    """The observers for one recording. `verify` is a bool, or the inputs to run graphs on."""
    if verify is False or verify is None:
        return [TypeObserver()]
    return [TypeObserver(), ValueObserver(None if verify is True else given_inputs(verify))]
