"""The checks that need live graphs: types always, values under `verify`, time under `profile`."""

from graphscope.capture.steps.instrument import Instrument
from graphscope.execute.inputs import given_inputs
from graphscope.verify.compiled.checks import CompiledChecks
from graphscope.verify.exports.fixes import ExportFixes
from graphscope.verify.runtime.checks import RuntimeChecks
from graphscope.verify.timing import TimeInstrument
from graphscope.verify.types.stale_types import TypeInstrument
from graphscope.verify.values.values import ValueInstrument


def instruments(verify: object, profile: bool = False) -> list[Instrument]:
    """The instruments for one recording. `verify` is a bool, or the inputs to run graphs on."""
    chosen: list[Instrument] = [TypeInstrument()]
    if verify is not False and verify is not None:
        given = None if verify is True else given_inputs(verify)
        runtime = RuntimeChecks()
        chosen += [ValueInstrument(given, runtime), runtime, CompiledChecks(), ExportFixes()]
    if profile:
        chosen.append(TimeInstrument())
    return chosen
