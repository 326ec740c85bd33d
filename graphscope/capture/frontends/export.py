"""The hooks on torch.export."""

from dataclasses import replace

import torch

from graphscope.capture.frontends import lineage
from graphscope.capture.frontends.failed_export import watch
from graphscope.capture.frontends.failed_export.handler import Exporting
from graphscope.capture.frontends.rounds import imply_preprocess
from graphscope.capture.hooks.hook import AnyHook, Hook, HookedCall, NodeHook
from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.capture.steps.requests import HIDE, Request, StepRequest
from graphscope.capture.steps.tree import StepTree
from graphscope.model.traits import EXPORTS, TRACES, UNLIFTS

_EXPORT = "torch.export"


def begin_export(tree: StepTree, call: HookedCall) -> Request:
    """A module that is a graph already goes on with that graph's program, under its name."""
    module = next((value for value in call.values if isinstance(value, torch.nn.Module)), None)
    is_eager = module is not None and live_graph_of(module) is None
    model = type(module).__name__ if is_eager else None
    return replace(begin_tracing(tree, call), model=model, handler=Exporting(tree, call))


def begin_tracing(tree: StepTree, call: HookedCall) -> StepRequest:
    """The passes inside torch's tracing stages work on graphs that are not yet the user's."""
    imply_preprocess(tree, call.find_target())
    return call.step(call.name, "stage", hides_inner_calls=True)


def begin_unlifting(tree: StepTree, call: HookedCall) -> Request:
    """Inside another step, `.module()` only makes a copy to run or to trace."""
    return HIDE if tree.calls.inside_tool else begin_tracing(tree, call)


def hooks() -> list[AnyHook]:
    return [
        Hook(_EXPORT, "export", begin_export, (EXPORTS, TRACES)),
        Hook(_EXPORT, "draft_export", begin_export, (EXPORTS, TRACES)),
        Hook(_EXPORT, "ExportedProgram.run_decompositions", begin_tracing, (TRACES,)),
        Hook(_EXPORT, "ExportedProgram.module", begin_unlifting, (UNLIFTS,)),
        NodeHook("torch._dynamo.output_graph", "SubgraphTracer.create_proxy", lineage.dynamo_node),
        *watch.hooks(),
    ]
