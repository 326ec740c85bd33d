"""The table of hook points: which function of which package is recorded as what."""

from dataclasses import dataclass

from graphscope.capture.frontends import passes, queries, rounds
from graphscope.capture.hooks import nodes as node_hooks
from graphscope.capture.hooks.calls import Begin
from graphscope.capture.hooks.nodes import NodeHook


@dataclass(frozen=True, slots=True)
class Hook:
    module: str
    """Never imported for the hook's sake: it is hooked if and when the user imports it."""
    path: str
    """A function, or `Class.method`, which takes in every subclass's version of it."""
    begin: Begin | None = None
    nodes: NodeHook | None = None
    """In place of `begin`, for a function that makes or edits single nodes."""
    hot: bool = False
    """A method that runs for every node of every pass: the class gets the hook in its place."""
    optional: bool = False
    """Some supported versions lack it, so that its absence is no gap."""


_EXIR = "executorch.exir"
_PROGRAM = "executorch.exir.program._program"
_PASSES = "executorch.exir.passes"
_BACKEND = "executorch.exir.backend"
_PT2E = "torchao.quantization.pt2e"
_FX_PASSES = "torch.fx.passes"


def _functions(module: str, *names: str, optional: bool = False) -> list[Hook]:
    return [Hook(module, name, passes.begin_function, optional=optional) for name in names]


def _quantization(flow: str, quantizer: str, *, optional: bool) -> list[Hook]:
    phases = ("transform_for_annotation", "annotate", "validate")
    stages = ("prepare_pt2e", "prepare_qat_pt2e", "convert_pt2e")
    return [
        *(Hook(flow, name, passes.begin_stage, optional=optional) for name in stages),
        *(
            Hook(quantizer, f"Quantizer.{name}", passes.begin_phase, optional=optional)
            for name in phases
        ),
        *_functions(flow, "_fuse_conv_bn_", "_fuse_conv_bn_qat", "prepare", optional=optional),
        *_functions(flow, "_convert_to_reference_decomposed_fx", optional=optional),
        *_functions(flow, "_fold_conv_bn_qat", "constant_fold", optional=optional),
        *_functions(flow, "_fuse_linear_bn_", "reference_representation_rewrite", optional=True),
    ]


HOOKS: tuple[Hook, ...] = (
    # Lineage
    Hook("torch.fx.node", "Node.__init__", nodes=node_hooks.new_node, hot=True),
    Hook("torch.fx.node", "Node.__setstate__", nodes=node_hooks.restored_node),
    Hook("torch.fx.graph", "Graph.node_copy", nodes=node_hooks.node_copy, hot=True),
    Hook("torch.fx.graph", "Graph.__deepcopy__", nodes=node_hooks.deepcopy),
    Hook("torch.fx.graph", "Graph.erase_node", nodes=node_hooks.erase_node),
    Hook("torch.fx.node", "Node.replace_all_uses_with", nodes=node_hooks.replace_all_uses_with),
    Hook("torch.fx.interpreter", "Interpreter.run_node", nodes=node_hooks.run_node, hot=True),
    Hook(f"{_FX_PASSES}.utils.fuser_utils", "fuse_as_graphmodule", nodes=node_hooks.fuse),
    Hook("torch._dynamo.output_graph", "SubgraphTracer.create_proxy", nodes=node_hooks.dynamo),
    # torch
    Hook("torch.export", "export", passes.begin_tracing),
    Hook("torch.export", "export_for_training", passes.begin_tracing, optional=True),
    Hook("torch.export", "draft_export", passes.begin_tracing, optional=True),
    Hook("torch.export", "ExportedProgram.run_decompositions", passes.begin_tracing),
    Hook("torch.export", "ExportedProgram.module", passes.begin_unlifting),
    Hook(f"{_FX_PASSES}.infra.pass_base", "PassBase.__call__", passes.begin_pass),
    Hook(f"{_FX_PASSES}.infra.pass_base", "PassBase.call", passes.begin_pass),
    Hook(f"{_FX_PASSES}.infra.pass_manager", "PassManager.__call__", passes.begin_pass_manager),
    Hook(f"{_FX_PASSES}.pass_manager", "PassManager.__call__", passes.begin_pass_manager),
    Hook("torch.fx.interpreter", "Transformer.transform", passes.begin_transformer),
    *_functions("torch.fx.subgraph_rewriter", "replace_pattern", "replace_pattern_with_filters"),
    # Quantization, in torchao and in the torch versions that still have their own
    *_quantization(f"{_PT2E}.quantize_pt2e", f"{_PT2E}.quantizer.quantizer", optional=False),
    *_quantization(
        "torch.ao.quantization.quantize_pt2e",
        "torch.ao.quantization.quantizer.quantizer",
        optional=True,
    ),
    # ExecuTorch's stages
    Hook(_PROGRAM, "to_edge", passes.begin_edge_stage),
    Hook(_PROGRAM, "to_edge_transform_and_lower", passes.begin_edge_stage),
    Hook(_PROGRAM, "EdgeProgramManager.transform", passes.begin_stage),
    Hook(_PROGRAM, "EdgeProgramManager.to_backend", passes.begin_outer_stage),
    Hook(_PROGRAM, "EdgeProgramManager.to_executorch", passes.begin_stage),
    # ExecuTorch's passes
    Hook(f"{_EXIR}.pass_base", "ExportedProgramPassBase.__call__", passes.begin_pass),
    Hook(f"{_EXIR}.pass_base", "ExportedProgramPassBase.call", passes.begin_pass),
    Hook(_PROGRAM, "edge_to_executorch_passes", passes.begin_pass_list),
    Hook(f"{_PASSES}.memory_planning_pass", "MemoryPlanningPass.run", passes.begin_pass),
    *_functions(
        _PROGRAM,
        "lift_constant_tensor_pass",
        "remove_unused_parameters_pass",
        "weights_to_outputs_pass",
        "unsafe_remove_auto_functionalized_pass",
        "insert_write_back_for_buffers_pass",
        "quant_fusion_and_const_prop_pass",
        "reinplace_pass",
        "external_constants_pass",
        "external_mutable_weights_pass",
    ),
    *_functions(_PASSES, "dead_code_elimination_pass", "to_scratch_op_pass"),
    *_functions(f"{_PASSES}.constant_prop_pass", "constant_prop_pass"),
    *_functions(f"{_PASSES}.convert_constant_dim_order_pass", "convert_constant_dim_order_pass"),
    *_functions(f"{_PASSES}.external_constants_pass", "delegate_external_constants_pass_unlifted"),
    *_functions(f"{_PASSES}.quantize_io_pass", "quantize_input", "quantize_output"),
    # Rounds
    Hook(f"{_BACKEND}.backend_api", "to_backend", rounds.begin_to_backend),
    Hook(f"{_BACKEND}.partitioner", "Partitioner.__call__", rounds.begin_partition),
    Hook(f"{_BACKEND}.partitioner", "Partitioner.partition", rounds.begin_partition),
    Hook(f"{_BACKEND}.partitioner", "Partitioner.ops_to_not_decompose", queries.begin_query),
    Hook(f"{_BACKEND}.backend_details", "BackendDetails.preprocess", rounds.begin_preprocess),
    Hook(
        f"{_BACKEND}.backend_details", "BackendDetails.preprocess_multimethod", rounds.begin_batch
    ),
    *_functions(f"{_BACKEND}.utils", "tag_constant_data", "tag_mutated_buffer"),
    # Refusals
    Hook(f"{_BACKEND}.utils", "WhyNoPartition.__call__", rounds.note_refusal),
    Hook(f"{_BACKEND}.utils", "WhyNoPartitionReporter.report_reject", rounds.note_refusal),
    Hook(
        "executorch.backends.vulkan.partitioner.vulkan_partitioner",
        "VulkanSupportedOperators.log_skip",
        rounds.note_refusal,
    ),
    Hook(
        "executorch.backends.apple.coreml.partition.coreml_partitioner",
        "_OperatorsSupportedForCoreMLBackend.log_once",
        rounds.note_refusal,
    ),
)
