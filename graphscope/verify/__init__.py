"""The checks that need live graphs: inferred types always, and values under `verify`."""

from graphscope.capture.steps.instrument import Observer
from graphscope.verify.run.inputs import given_inputs
from graphscope.verify.types.stale_types import TypeObserver
from graphscope.verify.values.values import ValueObserver


def observers(verify: object) -> list[Observer]:
    """The observers for one recording. `verify` is a bool, or the inputs to run graphs on."""
    if verify is False or verify is None:
        return [TypeObserver()]
    return [TypeObserver(), ValueObserver(None if verify is True else given_inputs(verify))]
