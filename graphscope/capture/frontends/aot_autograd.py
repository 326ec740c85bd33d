"""The hooks on AOTAutograd: the joint graph, its split, and the forward and backward graphs."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import fx

from graphscope.capture.frontends import lineage, unchanged
from graphscope.capture.frontends.compilers import Cache, Compiler, begin_compiler, branch_of
from graphscope.capture.frontends.partitioners import add_tagging
from graphscope.capture.frontends.passes import follow_pass, is_users, name_of, unwrapped
from graphscope.capture.hooks.hook import AnyHook, Hook, HookedCall, NodeHook, Role, Runner
from graphscope.capture.hooks.install import follow
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.snapshot.value_types import example_of
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.requests import HIDE, Request
from graphscope.capture.steps.tree import StepTree
from graphscope.capture.steps.untraced import untraced
from graphscope.model import FrozenDict, Metric
from graphscope.model.metric import SAVED
from graphscope.model.traits import CHANGES_IO, SPLITS, TRACES

FORWARD = "forward"
BACKWARD = "backward"
_SPLIT_TRAITS = (SPLITS, CHANGES_IO)


@dataclass
class _BackwardGraphs:
    """torch compiles a backward graph late, when `backward()` first needs it."""

    parents: WeakKeyDictionary[fx.GraphModule, int] = field(default_factory=WeakKeyDictionary)
    """For each graph, the step under which its compilation belongs."""


# The joint graph


def begin_tracing(tree: StepTree, call: HookedCall) -> Request | None:
    """The function that it traces runs the graph of the enclosing step."""
    compiler = tree.calls.directly_in(Compiler)
    if compiler is None or len(compiler.step.graphs) != 1:
        return None
    source = compiler.step.graphs[0].live
    inputs = source.graph.find_nodes(op="placeholder")
    state = call["aot_state"]
    # An export numbers the weights too, and compiled autograd has its lists flattened.
    numbered_inputs = len(state.flat_args) - state.aot_config.num_params_buffers
    numbers_fit = numbered_inputs == len(inputs) and not state.aot_config.is_export
    tracing = _Tracing(tree.lineage, inputs if numbers_fit else None)
    return call.step(
        "AOTAutograd", "stage", target=source.target, handler=tracing, hides_inner_calls=True
    )


@dataclass(eq=False)
class _Tracing(Handler):
    lineage: LiveLineage
    inputs: list[fx.Node] | None
    """The inputs of the traced graph, if AOTAutograd's numbers are their positions."""

    def returned(self, result: Any) -> None:
        joint = result.graph_module
        if self.inputs is not None:
            self._link_inputs(joint, self.inputs)
        self._link_backward_ops(joint)

    def _link_inputs(self, joint: fx.GraphModule, inputs: list[fx.Node]) -> None:
        from torch._functorch._aot_autograd.descriptors import PlainAOTInput

        for node in joint.graph.find_nodes(op="placeholder"):
            descriptor = node.meta.get("desc")
            if isinstance(descriptor, PlainAOTInput):
                self.lineage.same(node, inputs[descriptor.idx])

    def _link_backward_ops(self, joint: fx.GraphModule) -> None:
        """Autograd gives an op and the ops of its gradient one sequence number."""
        forward_ops: dict[int, fx.Node] = {}
        for node in LiveGraph(joint.graph, joint).all_nodes():
            if node.op != "call_function":
                continue
            number = node.meta.get("seq_nr", -1)
            is_backward = node.meta.get("partitioner_tag") == "is_backward"
            if self.lineage.has_origin(node):
                forward_ops.setdefault(number, node)
            elif is_backward and number >= 0 and number in forward_ops:
                self.lineage.derived(node, forward_ops[number])
            elif node.all_input_nodes:  # AOTAutograd's own, such as the write to a mutated input.
                self.lineage.derived(node, node.all_input_nodes[-1])


# The split


def follow_users_functions(tree: StepTree, call: HookedCall) -> None:
    """A user may give a pass on the joint graph, and a partitioner."""
    follow_pass(torch._functorch.config.joint_custom_pass)
    partitioner = unwrapped(call["partition_fn"])
    if is_users(partitioner):
        follow(partitioner, begin_split_function, name_of(partitioner), _SPLIT_TRAITS)


def _joint_role(call: HookedCall, running: Sequence[Role]) -> Role:
    follow_pass(torch._functorch.config.joint_custom_pass)
    return Runner(unchanged.same_graph)


def begin_split_function(tree: StepTree, call: HookedCall) -> Request | None:
    return _request_split(tree, call, call.name)


def begin_split_object(tree: StepTree, call: HookedCall) -> Request | None:
    return _request_split(tree, call, type(call.instance).__name__)


def _request_split(tree: StepTree, call: HookedCall, name: str) -> Request | None:
    """One partitioner may call another, and a subgraph may be split too. Neither is a step."""
    outer_step = tree.calls.innermost
    if outer_step and (outer_step.kind == "round" or branch_of(tree, call.find_target()) != ()):
        return None
    split = _Split(tree, call.kwargs["num_fwd_outputs"], outer_step.index if outer_step else None)
    return call.step(name, "round", handler=split, graphs_in=_forward_and_backward)


def _forward_and_backward(result: Any) -> dict[str, fx.GraphModule]:
    forward, backward, *_ = result
    return {FORWARD: forward, BACKWARD: backward}


@dataclass(eq=False)
class _Split(Handler):
    tree: StepTree
    result_count: int
    """How many of the forward graph's outputs are results. The rest are saved for backward."""
    parent: int | None

    def returned(self, result: Any) -> None:
        parts = _forward_and_backward(result)
        (joint,) = self.step.graphs
        # The partitioner may have dropped common subexpressions.
        self.tree.tracker.read(joint, joint.live.refreshed())
        add_tagging(self.tree, self.step, joint.snapshot, parts)
        saved = _saved_tensors(self.step.index, parts[FORWARD].graph, self.result_count)
        self.tree.draft.metrics.append(saved)
        if self.parent is not None:
            self.tree.state(_BackwardGraphs).parents[parts[BACKWARD]] = self.parent


def _saved_tensors(index: int, forward: Any, result_count: int) -> Metric:
    """The first saved tensor on a storage counts all of it. The others name that one in a note."""
    tensors = {}
    owners = {}
    for node in forward.nodes:
        value = node.meta.get("val")
        if torch.is_tensor(value) and value.layout is torch.strided:
            tensors[node] = value
            if node.op in ("placeholder", "get_attr"):
                owners[value.untyped_storage()] = node.name

    sizes: dict[str, float] = {}
    notes: dict[str, str] = {}
    (outputs,) = forward.output_node().args
    for node in dict.fromkeys(outputs[result_count:]):
        if node not in tensors:
            continue
        path = f"{FORWARD}/{node.name}"
        tensor = tensors[node]
        storage = tensor.untyped_storage()
        if storage in owners:
            sizes[path] = math.prod(map(example_of, tensor.shape)) * tensor.element_size()
            notes[path] = f"{FORWARD}/{owners[storage]}"
        else:
            sizes[path] = example_of(storage.nbytes())
            owners[storage] = node.name
    return Metric(SAVED, "bytes", index, FrozenDict(sizes), FrozenDict(notes))


# The forward and the backward graph


def begin_forward(tree: StepTree, call: HookedCall) -> Request | None:
    """Inference has no split, so its passes follow the others directly."""
    if tree.calls.around(Compiler) is None:
        return None
    _follow_compiler(call["compiler"])
    if call["is_inference"]:
        return None
    return call.step(FORWARD, "stage", handler=Compiler())


def begin_backward(tree: StepTree, call: HookedCall) -> Request | None:
    """With a symbolic size to save, the backward graph is compiled at once."""
    is_forced = call["aot_config"].force_non_lazy_backward_lowering
    compiles_now = is_forced or call["num_symints_saved_for_bw"] > 0
    if not compiles_now or tree.calls.around(Compiler) is None:
        return None
    _follow_compiler(call["bw_compiler"])
    return call.step(BACKWARD, "stage", handler=Compiler())


def begin_late_backward(tree: StepTree, call: HookedCall) -> Request:
    """It runs inside `backward()`, and goes under its frame if that was recorded."""
    # A graph that came from the cache has no module.
    module = getattr(call.instance.lazy_backward_info, "bw_module", None)
    if module is None or tree.calls.inside_tool:
        return HIDE
    _follow_compiler(call.instance.bw_compiler)
    return call.step(
        BACKWARD,
        "stage",
        target=module,
        handler=Compiler(),
        method=BACKWARD,
        own_program=True,
        late_part_of=tree.state(_BackwardGraphs).parents.get(module),
    )


def _compiling_role(compiler: Any) -> Role:
    _follow_compiler(compiler)
    return Runner(unchanged.eager_function)


@untraced
def _has_yet_to_compile(backward_compiler: Any) -> bool:
    return backward_compiler.compiled_bw is None


def _follow_compiler(compiler: Any) -> None:
    """A user's compiler is a pass of its own name. Dynamo wraps that of the backward graph."""
    while not is_users(compiler):
        if not inspect.isfunction(compiler):
            return
        cells = dict(zip(compiler.__code__.co_freevars, compiler.__closure__ or (), strict=True))
        if "bw_compiler_fn" not in cells:
            return
        compiler = cells["bw_compiler_fn"].cell_contents
    follow_pass(compiler)


_INTERNALS = "torch._functorch._aot_autograd"
_COMPILE = f"{_INTERNALS}.graph_compile"
_PARTITIONERS = "torch._functorch.partitioners"
_CACHE = Cache("AOTAutograd", is_hit=lambda compiled: compiled is not None)


def hooks() -> list[AnyHook]:
    splits = [
        Hook(_PARTITIONERS, name, begin_split_function, _SPLIT_TRAITS, reads=("num_fwd_outputs",))
        for name in ("min_cut_rematerialization_partition", "default_partition")
    ]
    return [
        Hook("torch._functorch.aot_autograd", "aot_module_simplified", begin_compiler),
        _CACHE.hook(f"{_INTERNALS}.autograd_cache", "AOTAutogradCache.try_load"),
        Hook(
            _COMPILE,
            "aot_stage1_graph_capture",
            begin_tracing,
            (TRACES, CHANGES_IO),
            reads=("aot_state",),
        ),
        Hook(
            _COMPILE,
            "_partition_joint_graph_into_fw_bw",
            follow_users_functions,
            reads=("partition_fn",),
            role=_joint_role,
        ),
        *splits,
        Hook(
            "torch._inductor.custom_graph_pass",
            "CustomPartitionerFn.__call__",
            begin_split_object,
            _SPLIT_TRAITS,
        ),
        NodeHook(
            _PARTITIONERS,
            "_extract_graph_with_inputs_outputs",
            lineage.extracted_graph,
            reads=("joint_graph", "inputs"),
        ),
        Hook(
            _COMPILE,
            "_aot_stage2b_compile_forward_or_inference",
            begin_forward,
            reads=("compiler", "is_inference"),
            role=lambda call, running: _compiling_role(call["compiler"]),
        ),
        Hook(
            _COMPILE,
            "_aot_stage2b_bw_compile",
            begin_backward,
            reads=("aot_config", "num_symints_saved_for_bw", "bw_compiler"),
            role=lambda call, running: _compiling_role(call["bw_compiler"]),
        ),
        Hook(
            f"{_INTERNALS}.runtime_wrappers",
            "_AutogradBackwardCompiler.get_or_compile",
            begin_late_backward,
            compiles_backward=_has_yet_to_compile,
            role=lambda call, running: _compiling_role(call.instance.bw_compiler),
        ),
    ]
