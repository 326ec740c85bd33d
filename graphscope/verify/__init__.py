"""The checks that need live graphs: types always, values under `verify`, time under `profile`."""

from graphscope.capture.steps.instrument import Instrument
from graphscope.execute.inputs import Inputs
from graphscope.verify.calls.given import Given
from graphscope.verify.compiled.checks import CompiledChecks
from graphscope.verify.exports.fixes import ExportFixes
from graphscope.verify.runtime.checks import RuntimeChecks
from graphscope.verify.timing import TimeInstrument
from graphscope.verify.types.stale_types import TypeInstrument
from graphscope.verify.values.values import ValueInstrument


def instruments(
    verify: object,
    profile: bool = False,
    data: object = None,
    first_inputs: Inputs | str | None = None,
) -> list[Instrument]:
    """The instruments for one recording. `verify` is a bool, or the inputs to run graphs on.

    `first_inputs` are those of the first step's graph, or why it has none, if that is known.
    """
    chosen: list[Instrument] = [TypeInstrument()]
    if data is not None or (verify is not False and verify is not None):
        given = Given(verify, data)
        runtime = RuntimeChecks()
        chosen += [ValueInstrument(given, runtime, first_inputs), runtime]
        chosen += [CompiledChecks(given), ExportFixes(given.all)]
    if profile:
        chosen.append(TimeInstrument())
    return chosen
