"""Takes the branch that holds a fault out of a kept graph, so that its own ops can be cut."""

from dataclasses import replace

from torch import fx

from graphscope.execute.inputs import Inputs
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.experiments.rerun.reaching import inputs_reaching
from graphscope.experiments.shrink import signature, suspects
from graphscope.experiments.shrink.fault import Fault


def on_branch_at_fault(kept: KeptStep, fault: Fault) -> PassCall | None:
    """The same call on that branch alone. None if the fault's first node is in no branch."""
    paths = suspects.paths_at_fault(fault)
    names = tuple(paths[0].split("/")[:-1]) if paths else ()
    if not names:
        return None
    call = kept.fresh()
    branch = dict(call.module.named_modules()).get(".".join(names))
    if not isinstance(branch, fx.GraphModule):
        return None
    inputs = inputs_reaching(kept.before, names, lifted=False)
    given = inputs.args if isinstance(inputs, Inputs) else ()
    if call.program is None:
        return replace(call.on(branch, given), inputs=inputs)
    program = signature.program_of(call.program, branch, (), (), given)
    return replace(call.on(program, given), inputs=inputs)
