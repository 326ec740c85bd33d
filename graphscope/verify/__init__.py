"""The checks that need live graphs: inferred types always, and values under `verify`."""

from graphscope.capture.steps.instrument import Instrument
from graphscope.verify.run.inputs import given_inputs
from graphscope.verify.types.stale_types import TypeInstrument
from graphscope.verify.values.values import ValueInstrument


def instruments(verify: object) -> list[Instrument]:
    """The instruments for one recording. `verify` is a bool, or the inputs to run graphs on."""
    if verify is False or verify is None:
        return [TypeInstrument()]
    return [TypeInstrument(), ValueInstrument(None if verify is True else given_inputs(verify))]
