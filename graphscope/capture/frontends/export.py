"""The hooks on torch.export."""

import torch

from graphscope.capture.frontends import lineage
from graphscope.capture.frontends.rounds import imply_preprocess
from graphscope.capture.hooks.hook import Hook, Hooked
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.tree import StepTree
from graphscope.model.traits import EXPORTS, TRACES, UNLIFTS


def begin_tracing(tree: StepTree, call: Hooked) -> OpenCall:
    """The passes inside torch's tracing stages work on graphs that are not yet the user's."""
    model = next(iter(call.values), None)
    name = None
    if call.target is None and isinstance(model, torch.nn.Module):
        name = type(model).__name__
    if tree.innermost is None:
        tree.model = tree.model or name
    imply_preprocess(tree, call.target)
    return tree.open(call.step(call.name, "stage", opaque=True, model=name))


def begin_unlifting(tree: StepTree, call: Hooked) -> OpenCall:
    """Inside another step, `.module()` only makes a copy to run or to trace."""
    return tree.aside(OpenCall(opaque=True)) if tree.inside_tool else begin_tracing(tree, call)


HOOKS = (
    Hook("torch.export", "export", begin_tracing, (EXPORTS, TRACES)),
    Hook("torch.export", "export_for_training", begin_tracing, (EXPORTS, TRACES), optional=True),
    Hook("torch.export", "draft_export", begin_tracing, (EXPORTS, TRACES), optional=True),
    Hook("torch.export", "ExportedProgram.run_decompositions", begin_tracing, (TRACES,)),
    Hook("torch.export", "ExportedProgram.module", begin_unlifting, (UNLIFTS,)),
    Hook("torch._dynamo.output_graph", "SubgraphTracer.create_proxy", nodes=lineage.dynamo),
)
