"""The hooks on ExecuTorch: its stages, its passes, and a partitioner's round."""

from graphscope.capture.frontends import emission, passes, queries, refusals, rounds
from graphscope.capture.frontends.passes import begin_stage, functions, methods
from graphscope.capture.frontends.unchanged import (
    module_and_signature,
    nothing,
    pass_result,
    same_graph,
)
from graphscope.capture.hooks.hook import AnyHook, Hook, HookedCall
from graphscope.capture.steps.requests import Request
from graphscope.capture.steps.tree import StepTree
from graphscope.model.traits import EMITS, KEEPS_STATE, QUANTIZES_IO
from graphscope.plugins.registry import backends

_PROGRAM = "executorch.exir.program._program"
_PASSES = "executorch.exir.passes"
_PASS_BASE = "executorch.exir.pass_base"
_NAMED_DATA = "executorch.exir._serialize._named_data_store"
_BACKEND_API = "executorch.exir.backend.backend_api"
_BACKEND_DETAILS = "executorch.exir.backend.backend_details"
_BACKEND_UTILS = "executorch.exir.backend.utils"
_PARTITIONER = "executorch.exir.backend.partitioner"
_CONFIGS = "executorch.exir.backend.canonical_partitioners.config_partitioner"


def begin_edge_stage(tree: StepTree, call: HookedCall) -> Request:
    """ExecuTorch makes a program that is given alone the method `forward`."""
    return call.step(call.name, "stage", method="forward")


def begin_outer_stage(tree: StepTree, call: HookedCall) -> Request | None:
    """For a stage that, inside another, would only repeat its one child."""
    return None if tree.calls.inside_tool else begin_stage(tree, call)


def hooks() -> list[AnyHook]:
    return [*_stages(), *_passes(), *_rounds(), *_refusals()]


def _stages() -> list[Hook]:
    return [
        Hook(_PROGRAM, "to_edge", begin_edge_stage),
        Hook(_PROGRAM, "to_edge_transform_and_lower", begin_edge_stage),
        Hook(_PROGRAM, "EdgeProgramManager.transform", begin_stage),
        Hook(_PROGRAM, "EdgeProgramManager.to_backend", begin_outer_stage),
        Hook(
            _PROGRAM,
            "EdgeProgramManager.to_executorch",
            emission.begin_to_executorch,
            (EMITS,),
            role=passes.runner_role(pass_result),
        ),
        Hook(
            "executorch.exir.emit._emitter", "_Emitter.run_node", emission.begin_node, reads=("n",)
        ),
        Hook(
            _NAMED_DATA, "NamedDataStore.add_named_data", emission.note_named_data, reads=("key",)
        ),
    ]


def _passes() -> list[Hook]:
    return [
        *methods(_PASS_BASE, "ExportedProgramPassBase.__call__", "ExportedProgramPassBase.call"),
        *methods(f"{_PASSES}.memory_planning_pass", "MemoryPlanningPass.run"),
        Hook(
            _PROGRAM,
            "edge_to_executorch_passes",
            passes.begin_pass_list,
            role=passes.pass_list_role,
        ),
        *functions(
            _PROGRAM,
            "lift_constant_tensor_pass",
            "remove_unused_parameters_pass",
            "weights_to_outputs_pass",
            "unsafe_remove_auto_functionalized_pass",
            "quant_fusion_and_const_prop_pass",
            "reinplace_pass",
            skipped=same_graph,
        ),
        *functions(_PROGRAM, "insert_write_back_for_buffers_pass", skipped=module_and_signature),
        *functions(
            _PROGRAM,
            "external_constants_pass",
            "external_mutable_weights_pass",
            skipped=pass_result,
        ),
        *functions(
            _PASSES, "dead_code_elimination_pass", "to_scratch_op_pass", skipped=pass_result
        ),
        *functions(f"{_PASSES}.constant_prop_pass", "constant_prop_pass", skipped=same_graph),
        *functions(
            f"{_PASSES}.convert_constant_dim_order_pass",
            "convert_constant_dim_order_pass",
            skipped=same_graph,
        ),
        *functions(
            f"{_PASSES}.external_constants_pass",
            "delegate_external_constants_pass_unlifted",
            skipped=pass_result,
        ),
        *functions(
            f"{_PASSES}.quantize_io_pass",
            "quantize_input",
            "quantize_output",
            skipped=None,  # Their callers need the quant args that they take out.
            traits=(QUANTIZES_IO,),
        ),
    ]


def _rounds() -> list[Hook]:
    return [
        Hook(_BACKEND_API, "to_backend", rounds.begin_to_backend),
        Hook(_PARTITIONER, "Partitioner.__call__", rounds.begin_partition, whole_object=True),
        Hook(_PARTITIONER, "Partitioner.partition", rounds.begin_partition, whole_object=True),
        Hook(_PARTITIONER, "Partitioner.ops_to_not_decompose", queries.begin_query),
        Hook(_BACKEND_DETAILS, "BackendDetails.preprocess", rounds.begin_preprocess, of_class=True),
        Hook(
            _BACKEND_DETAILS,
            "BackendDetails.preprocess_multimethod",
            rounds.begin_batch,
            of_class=True,
        ),
        *functions(_BACKEND_UTILS, "tag_constant_data", skipped=nothing),
        *functions(_BACKEND_UTILS, "tag_mutated_buffer", skipped=nothing, traits=(KEEPS_STATE,)),
    ]


def _refusals() -> list[Hook]:
    rows = [Hook(_CONFIGS, "PartitionerConfig.check_constraints", refusals.begin_constraints)]
    for path in ("WhyNoPartition.__call__", "WhyNoPartitionReporter.report_reject"):
        rows.append(Hook(_BACKEND_UTILS, path, refusals.note_refusal, reads=("node", "reason")))
    for backend in backends():
        for module, path in backend.refusal_hooks:
            # A backend keeps its partitioner in a folder inside its own.
            package = module.rsplit(".", 2)[0]
            rows.append(Hook(module, path, refusals.note_own_refusal, optional_package=package))
    return rows
