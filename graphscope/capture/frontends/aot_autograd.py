"""The hooks on AOTAutograd: the joint graph, its split, and the forward and backward graphs."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import fx

from graphscope.capture.frontends import lineage
from graphscope.capture.frontends.compilers import (
    Compiler,
    begin_cache_lookup,
    begin_compiler,
    place_of,
)
from graphscope.capture.frontends.partitioners import add_tagging
from graphscope.capture.frontends.passes import follow_pass, is_users, name_of, unwrapped
from graphscope.capture.hooks.hook import Hook, Hooked
from graphscope.capture.hooks.install import follow
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.snapshot.value_types import example_of
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.tree import StepTree
from graphscope.capture.steps.untraced import untraced
from graphscope.model import FrozenDict, Metric
from graphscope.model.metric import SAVED
from graphscope.model.traits import CHANGES_IO, SPLITS, TRACES

FORWARD, BACKWARD = "forward", "backward"


def begin_tracing(tree: StepTree, call: Hooked) -> OpenCall | None:
    """The function that it traces runs the graph of the enclosing step."""
    parent = tree.innermost
    if parent is None or not isinstance(parent.context, Compiler) or len(parent.methods) != 1:
        return None
    source, state = parent.methods[0].live, call["aot_state"]
    inputs, config = source.graph.find_nodes(op="placeholder"), state.aot_config
    # An export numbers the weights too, and compiled autograd has its lists flattened.
    given = len(state.flat_args) - config.num_params_buffers
    numbered = given == len(inputs) and not config.is_export

    def returned(capture: Any) -> None:
        for node in capture.graph_module.graph.find_nodes(op="placeholder") if numbered else ():
            if type(desc := node.meta.get("desc")).__name__ == "PlainAOTInput":
                tree.lineage.same(node, inputs[desc.idx])
        _link_backward_ops(tree, capture.graph_module)

    opened = call.step("AOTAutograd", "stage", target=source.target, opaque=True, returned=returned)
    return tree.open(opened)


def _link_backward_ops(tree: StepTree, joint: fx.GraphModule) -> None:
    """Autograd gives an op and the ops of its gradient one sequence number."""
    forward: dict[int, fx.Node] = {}
    for node in LiveGraph(joint.graph, joint).all_nodes():
        if node.op != "call_function":
            continue
        number, part = node.meta.get("seq_nr", -1), node.meta.get("partitioner_tag")
        if tree.lineage.has_origin(node):
            forward.setdefault(number, node)
        elif part == "is_backward" and number >= 0 and number in forward:
            tree.lineage.derived(node, forward[number])
        elif node.all_input_nodes:  # AOTAutograd's own, such as the write to a mutated input.
            tree.lineage.derived(node, node.all_input_nodes[-1])


def begin_splitting(tree: StepTree, call: Hooked) -> None:
    """A user may give a pass on the joint graph, and a partitioner."""
    custom = getattr(torch._functorch.config, "joint_custom_pass", None)
    if callable(custom):
        follow_pass(custom)
    if is_users(partitioner := unwrapped(call["partition_fn"])):
        follow(partitioner, Hook("", name_of(partitioner), begin_split, _SPLIT))


def begin_split(tree: StepTree, call: Hooked) -> OpenCall | None:
    parent = tree.innermost
    if parent and (parent.kind == "round" or place_of(tree, call.target) != ()):
        return None
    name = name_of(call.args[0]) if call.name == "__call__" else call.name
    opened = tree.open(
        call.step(name, "round", gives=lambda two: {FORWARD: two[0], BACKWARD: two[1]})
    )
    if (index := opened.index) is None:
        return opened
    results = call["num_fwd_outputs"]

    def returned(graphs: Any) -> None:
        forward, backward = graphs[:2]
        (joint,) = opened.methods
        tree.read(joint, joint.live.refreshed())  # It may have dropped common subexpressions.
        add_tagging(tree, opened, joint.graph, {FORWARD: forward, BACKWARD: backward})
        tree.metrics.append(_saved(index, forward.graph, results))
        if parent and parent.index is not None:
            tree.put_off[backward] = parent.index

    opened.returned = returned
    return opened


def _saved(index: int, forward: Any, results: int) -> Metric:
    """A forward graph returns what it saves after its results. A view keeps all of its base."""
    values = {node: node.meta.get("val") for node in forward.nodes}
    dense = {n: v for n, v in values.items() if torch.is_tensor(v) and v.layout is torch.strided}
    inputs = (node for node in dense if node.op in ("placeholder", "get_attr"))
    holders = {dense[node].untyped_storage(): node.name for node in inputs}
    sizes: dict[str, float] = {}
    notes: dict[str, str] = {}
    for node in filter(dense.__contains__, dict.fromkeys(forward.output_node().args[0][results:])):
        path, value = f"{FORWARD}/{node.name}", dense[node]
        if (storage := value.untyped_storage()) in holders:
            sizes[path] = math.prod(map(example_of, value.shape)) * value.element_size()
            notes[path] = f"{FORWARD}/{holders[storage]}"
        else:
            sizes[path], holders[storage] = example_of(storage.nbytes()), node.name
    return Metric(SAVED, "bytes", index, FrozenDict(sizes), FrozenDict(notes))


def begin_forward(tree: StepTree, call: Hooked) -> OpenCall | None:
    """Inference has no split, so its passes follow the others directly."""
    if tree.around(Compiler) is None:
        return None
    _follow_compiler(call["compiler"])
    if call["is_inference"]:
        return None
    return tree.open(call.step(FORWARD, "stage", context=Compiler()))


def begin_backward(tree: StepTree, call: Hooked) -> OpenCall | None:
    """With a symbolic size to save, the backward graph is compiled at once."""
    forced = call["aot_config"].force_non_lazy_backward_lowering
    if not ((call["num_symints_saved_for_bw"] or forced) and tree.around(Compiler)):
        return None
    _follow_compiler(call["bw_compiler"])
    return tree.open(call.step(BACKWARD, "stage", context=Compiler()))


def begin_lazy_backward(tree: StepTree, call: Hooked) -> OpenCall | None:
    """It runs inside `backward()`, and goes under its frame if that was recorded."""
    module = getattr(call["self"].lazy_backward_info, "bw_module", None)
    if module is None or tree.inside_tool:
        return tree.aside(OpenCall(opaque=True))
    _follow_compiler(call["self"].bw_compiler)
    under = tree.put_off.get(module)
    opened = call.step(BACKWARD, "stage", target=module, method=BACKWARD, apart=True, under=under)
    opened.context = Compiler()
    return tree.open(opened)


def _follow_compiler(compiler: Any) -> None:
    """A user's compiler is a pass of its own name. Dynamo wraps that of the backward graph."""
    while not is_users(compiler):
        code, cells = getattr(compiler, "__code__", None), getattr(compiler, "__closure__", None)
        held = dict(zip(code.co_freevars, cells, strict=True)) if code and cells else {}
        if "bw_compiler_fn" not in held:
            return
        compiler = held["bw_compiler_fn"].cell_contents
    follow_pass(compiler)


_AOT = "torch._functorch._aot_autograd"
_COMPILE, _PARTITIONERS = f"{_AOT}.graph_compile", "torch._functorch.partitioners"
_SPLIT = (SPLITS, CHANGES_IO)

HOOKS = tuple(
    replace(hook, optional=True)
    for hook in (
        Hook("torch._functorch.aot_autograd", "aot_module_simplified", begin_compiler),
        Hook(
            f"{_AOT}.autograd_cache", "AOTAutogradCache.try_load", begin_cache_lookup, of_class=True
        ),
        Hook(_COMPILE, "aot_stage1_graph_capture", begin_tracing, (TRACES, CHANGES_IO)),
        Hook(_COMPILE, "_partition_joint_graph_into_fw_bw", begin_splitting),
        Hook(_PARTITIONERS, "min_cut_rematerialization_partition", begin_split, _SPLIT),
        Hook(_PARTITIONERS, "default_partition", begin_split, _SPLIT),
        Hook(
            "torch._inductor.custom_graph_pass", "CustomPartitionerFn.__call__", begin_split, _SPLIT
        ),
        Hook(_PARTITIONERS, "_extract_graph_with_inputs_outputs", nodes=lineage.extracted),
        Hook(_COMPILE, "_aot_stage2b_compile_forward_or_inference", begin_forward),
        Hook(_COMPILE, "_aot_stage2b_bw_compile", begin_backward),
        Hook(
            f"{_AOT}.runtime_wrappers",
            "_AutogradBackwardCompiler.get_or_compile",
            begin_lazy_backward,
            compiles_backward=untraced(lambda compiler: compiler.compiled_bw is None),
        ),
    )
)
