"""Healthy pipelines of every kind, with room for a fault at a seeded position."""

import contextlib
import functools
import random

import torch
from torch import nn
from torch.export import export
from torch.fx.passes.infra.pass_base import PassResult
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs

aten = torch.ops.aten
LENGTH = 6


class Apply(nn.Module):
    """Calls `function(self, *inputs)`, and holds the given buffers."""

    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def exported(function, *inputs, **buffers):
    torch.manual_seed(0)
    return export(Apply(function, **buffers), inputs or (torch.randn(2, 4),))


def calls(module, word):
    """The calls whose operator has `word` in its name, in any dialect."""
    nodes = [node for node in module.graph.nodes if node.op == "call_function"]
    return [node for node in nodes if word in node.target.__name__]


def op(module, name, overload="default"):
    """An aten operator in the dialect of `module`."""
    if any("Edge" in type(node.target).__name__ for node in module.graph.nodes):
        from executorch.exir.dialects._ops import ops

        return getattr(getattr(ops.edge.aten, name), overload)
    return getattr(getattr(aten, name), overload)


def remake(module, node):
    """Puts an equal node of another name in the place of `node`."""
    with module.graph.inserting_after(node):
        copy = module.graph.call_function(node.target, node.args, node.kwargs)
    copy.meta = dict(node.meta)
    node.replace_all_uses_with(copy)
    module.graph.erase_node(node)


def remake_calls(module):
    for node in calls(module, ""):
        remake(module, node)


def copy_graph(module):
    graph = torch.fx.Graph()
    graph.set_codegen(module.graph._codegen)
    output = graph.output(graph.graph_copy(module.graph, {}))
    output.meta = dict(module.graph.output_node().meta)
    module.graph = graph


def leave_a_note(module):
    for node in calls(module, ""):
        node.meta["visits"] = node.meta.get("visits", 0) + 1


def do_nothing(module):
    pass


def as_pass(edit):
    @functools.wraps(edit)
    def run(module):
        edit(module)
        module.recompile()
        return PassResult(module, True)

    return run


def edits_around(*faults, seed):
    """Harmless edits, most of which rename or copy nodes, with `faults` among them in order."""
    rng = random.Random(seed)
    edits = rng.choices([remake_calls, copy_graph, leave_a_note, do_nothing], k=LENGTH)
    for position, fault in zip(sorted(rng.sample(range(LENGTH), len(faults))), faults, strict=True):
        edits[position] = fault
    return edits


def under_pass_manager(program, edits):
    return PassManager([as_pass(edit) for edit in edits])(program.module(check_guards=False))


def on_the_programs_module(program, edits):
    return PassManager([as_pass(edit) for edit in edits])(program.graph_module)


def as_named_steps(program, edits):
    module = program.module(check_guards=False)
    for edit in edits:
        with gs.step(edit.__name__, module):
            edit(module)


def in_edge_transform(program, edits):
    from executorch.exir import EdgeCompileConfig, to_edge

    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform([as_pass(edit) for edit in edits])


def before_a_round(program, edits):
    from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

    return to_edge_transform_and_lower(
        program,
        transform_passes=[as_pass(edit) for edit in edits],
        partitioner=[partitioner(tag_all)],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )


def in_one_of_two_methods(program, edits):
    from executorch.exir import EdgeCompileConfig, to_edge

    programs = {"other": exported(lambda _, x: x.cos()), "main": program}
    edge = to_edge(programs, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(
        {"other": [as_pass(remake_calls)], "main": [as_pass(edit) for edit in edits]}
    )


def in_a_backend(program, edits):
    from executorch.exir import EdgeCompileConfig, to_edge

    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.to_backend(partitioner(tag_all, edits))


FLOWS = [
    under_pass_manager,
    as_named_steps,
    in_edge_transform,
    before_a_round,
    in_one_of_two_methods,
    in_a_backend,
]


def tag_all(program):
    for node in calls(program.graph_module, ""):
        node.meta["delegation_tag"] = "tag0"


def partitioner(tag, edits=()):
    """A partitioner that calls `tag(program)`, for a backend that runs `edits` as its passes."""
    return _partitioner_class()(tag, edits)


@functools.cache
def _partitioner_class():
    from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
    from executorch.exir.backend.compile_spec_schema import CompileSpec
    from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult

    pipelines = []

    class ToyBackend(BackendDetails):
        @staticmethod
        def preprocess(edge_program, compile_specs):
            edits = pipelines[int(compile_specs[0].value)]
            PassManager([as_pass(edit) for edit in edits])(edge_program.graph_module)
            return PreprocessResult(processed_bytes=b"toy")

    class ToyPartitioner(Partitioner):
        def __init__(self, tag, edits):
            self.tag = tag
            self.delegation = DelegationSpec(
                ToyBackend.__name__, [CompileSpec("passes", b"%d" % len(pipelines))]
            )
            pipelines.append(edits)

        def partition(self, exported_program):
            self.tag(exported_program)
            specs = {}
            for module in exported_program.graph_module.modules():
                if isinstance(module, torch.fx.GraphModule):
                    for node in module.graph.nodes:
                        if "delegation_tag" in node.meta:
                            specs[node.meta["delegation_tag"]] = self.delegation
            return PartitionResult(exported_program, specs)

    return ToyPartitioner


def record(flow, *args, raises=()):
    with contextlib.suppress(raises), gs.record() as trace:
        flow(*args)
    return trace


def faults(trace, rule=None):
    """The errors and warnings, of one rule or of all but `not-delegated`."""
    findings = [finding for finding in trace.findings if finding.severity != "note"]
    if rule is None:
        return [finding for finding in findings if finding.rule != "not-delegated"]
    return [finding for finding in findings if finding.rule == rule]


def blamed(trace, rule=None):
    return [(finding.rule, finding.step.name) for finding in faults(trace, rule)]


def each_flow(flows=FLOWS):
    """Parametrizes a test by flow, with a seed of its own for each."""
    import pytest

    cases = [pytest.param(flow, seed, id=flow.__name__) for seed, flow in enumerate(flows)]
    return pytest.mark.parametrize(("flow", "seed"), cases)
