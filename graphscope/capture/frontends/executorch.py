"""The hooks on ExecuTorch: its stages, its passes, and a partitioner's round."""

from graphscope.capture.frontends import emission, passes, queries, refusals, rounds
from graphscope.capture.frontends.passes import begin_function, begin_stage, functions
from graphscope.capture.hooks.hook import Hook, Hooked
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.tree import StepTree
from graphscope.model.traits import EMITS, KEEPS_STATE, QUANTIZES_IO
from graphscope.plugins.registry import backends

_PROGRAM = "executorch.exir.program._program"
_PASSES = "executorch.exir.passes"
_PASS_BASE = "executorch.exir.pass_base"
_BACKEND = "executorch.exir.backend"
_CONFIGS = f"{_BACKEND}.canonical_partitioners.config_partitioner"
_NAMED_DATA = "executorch.exir._serialize._named_data_store"
_DETAILS, _PARTITIONER = f"{_BACKEND}.backend_details", f"{_BACKEND}.partitioner"


def begin_edge_stage(tree: StepTree, call: Hooked) -> OpenCall:
    """ExecuTorch makes a program that is given alone the method `forward`."""
    return tree.open(call.step(call.name, "stage", method="forward"))


def begin_outer_stage(tree: StepTree, call: Hooked) -> OpenCall | None:
    """For a stage that, inside another, would only repeat its one child."""
    return None if tree.inside_tool else begin_stage(tree, call)


HOOKS = (
    Hook(_PROGRAM, "to_edge", begin_edge_stage),
    Hook(_PROGRAM, "to_edge_transform_and_lower", begin_edge_stage),
    Hook(_PROGRAM, "EdgeProgramManager.transform", begin_stage),
    Hook(_PROGRAM, "EdgeProgramManager.to_backend", begin_outer_stage),
    Hook(_PROGRAM, "EdgeProgramManager.to_executorch", emission.begin_to_executorch, (EMITS,)),
    # The file
    Hook("executorch.exir.emit._emitter", "_Emitter.run_node", emission.begin_node),
    Hook(_NAMED_DATA, "NamedDataStore.add_named_data", emission.note_named_data),
    # Passes
    *passes.methods(_PASS_BASE, "ExportedProgramPassBase.__call__", "ExportedProgramPassBase.call"),
    *passes.methods(f"{_PASSES}.memory_planning_pass", "MemoryPlanningPass.run"),
    Hook(_PROGRAM, "edge_to_executorch_passes", passes.begin_pass_list),
    *functions(_PROGRAM, "lift_constant_tensor_pass", "remove_unused_parameters_pass"),
    *functions(_PROGRAM, "weights_to_outputs_pass", "unsafe_remove_auto_functionalized_pass"),
    *functions(_PROGRAM, "insert_write_back_for_buffers_pass", "quant_fusion_and_const_prop_pass"),
    *functions(_PROGRAM, "reinplace_pass", "external_constants_pass"),
    *functions(_PROGRAM, "external_mutable_weights_pass"),
    *functions(_PASSES, "dead_code_elimination_pass", "to_scratch_op_pass"),
    *functions(f"{_PASSES}.constant_prop_pass", "constant_prop_pass"),
    *functions(f"{_PASSES}.convert_constant_dim_order_pass", "convert_constant_dim_order_pass"),
    *functions(f"{_PASSES}.external_constants_pass", "delegate_external_constants_pass_unlifted"),
    Hook(f"{_PASSES}.quantize_io_pass", "quantize_input", begin_function, (QUANTIZES_IO,)),
    Hook(f"{_PASSES}.quantize_io_pass", "quantize_output", begin_function, (QUANTIZES_IO,)),
    # Rounds
    Hook(f"{_BACKEND}.backend_api", "to_backend", rounds.begin_to_backend),
    Hook(_PARTITIONER, "Partitioner.__call__", rounds.begin_partition, whole_object=True),
    Hook(_PARTITIONER, "Partitioner.partition", rounds.begin_partition, whole_object=True),
    Hook(_PARTITIONER, "Partitioner.ops_to_not_decompose", queries.begin_query),
    Hook(_DETAILS, "BackendDetails.preprocess", rounds.begin_preprocess, of_class=True),
    Hook(_DETAILS, "BackendDetails.preprocess_multimethod", rounds.begin_batch, of_class=True),
    Hook(f"{_BACKEND}.utils", "tag_constant_data", begin_function),
    Hook(f"{_BACKEND}.utils", "tag_mutated_buffer", begin_function, (KEEPS_STATE,)),
    # Refusals
    Hook(_CONFIGS, "PartitionerConfig.check_constraints", refusals.begin_constraints),
    Hook(f"{_BACKEND}.utils", "WhyNoPartition.__call__", refusals.note_refusal),
    Hook(f"{_BACKEND}.utils", "WhyNoPartitionReporter.report_reject", refusals.note_refusal),
    *(Hook(*place, refusals.note_refusal) for each in backends() for place in each.refusal_hooks),
)
