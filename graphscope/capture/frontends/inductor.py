"""The hooks on Inductor: its passes, and the kernels that it generates."""

import operator
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from torch import fx

from graphscope.capture.frontends.compilers import Compiler, begin_cache_lookup, begin_compiler
from graphscope.capture.frontends.passes import begin_helper, name_of, open_pass, unwrapped
from graphscope.capture.hooks.hook import Hook, Hooked
from graphscope.capture.snapshot.tags import Tags
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Kernel, Partition
from graphscope.model.traits import CHANGES_IO, UNLIFTS


@dataclass(slots=True)
class Codegen:
    code: dict[str, str] = field(default_factory=dict)
    """By the name of the kernel."""
    calls: list[tuple[str, list[fx.Node]]] = field(default_factory=list)
    in_libraries: set[fx.Node] = field(default_factory=set)
    """Inductor also counts these among the origins of the kernels that make their inputs."""


def begin_passes(tree: StepTree, call: Hooked) -> OpenCall | None:
    name = call.name.removeprefix("_recursive_")
    return tree.open(call.step(name, "stage")) if tree.around(Compiler) else None


def begin_own_pass(tree: StepTree, call: Hooked) -> OpenCall | None:
    target = call["aot_autograd_gm"] or call["gm"] or call.target
    return open_pass(tree, call, call.name.lstrip("_"), target, ())


def begin_observed(tree: StepTree, call: Hooked) -> OpenCall | None:
    """The observer has only the name of the option for a custom pass, such as a user's."""
    observer, function = call["self"], unwrapped(call["pass_fn"])
    holder = getattr(function, "__self__", function)
    own = getattr(holder, "pass_name", None) or name_of(function)
    name = own if "custom" in observer.passname and own != "<lambda>" else observer.passname
    call.owner = id(holder), None  # It may be hooked itself.
    return open_pass(tree, call, str(name), observer.gm, ())


def begin_patterns(tree: StepTree, call: Hooked) -> OpenCall | None:
    """Patterns that have no name are a part of the pass that applies them."""
    patterns, parent = call["self"], tree.innermost
    if not patterns.patterns or (parent and parent.kind == "pass" and not patterns.pass_name):
        return None
    return open_pass(tree, call, patterns.pass_name or "pattern_matcher", call.target, ())


def begin_codegen(tree: StepTree, call: Hooked) -> OpenCall | None:
    if tree.around(Codegen) or not tree.around(Compiler):
        return None
    state = Codegen()
    opened = call.step("codegen", "pass", target=call["self"].module, context=state)
    opened.returned, opened.gives = lambda _: _tag_kernels(tree, state), lambda _: None
    return tree.open(opened)


def note_code(tree: StepTree, call: Hooked) -> None:
    """Python's wrapper holds the source in a string, which it hands to a compiler."""
    if opened := tree.around(Codegen):
        _, *quoted = (body := call["kernel_body"]).split("'''")
        opened.context.code[call["kernel_name"]] = (quoted[0] if quoted else body).strip()


def note_kernel(tree: StepTree, call: Hooked) -> None:
    if (opened := tree.around(Codegen)) and not call["is_extern"]:
        buffers = (getattr(each, "node", None) for each in call["node_schedule"])
        origins = [node for buffer in buffers if buffer is not None for node in buffer.origins]
        opened.context.calls.append((call["kernel_name"], origins))


def note_library_call(tree: StepTree, call: Hooked) -> None:
    """Some of these only pick one result of an earlier call, and have no kernel."""
    opened, kernel = tree.around(Codegen), call["scheduler_node"].node
    name = getattr(kernel, "python_kernel_name", None) or getattr(kernel, "cpp_kernel_name", None)
    if opened and name and (node := getattr(kernel, "fx_node", None) or kernel.origin_node):
        opened.context.calls.append((name.removeprefix("torch.ops."), [node]))
        opened.context.in_libraries.add(node)


def _tag_kernels(tree: StepTree, state: Codegen) -> None:
    """Like layers call the same kernel, so each further call has a number in its tag."""
    tags: dict[fx.Graph, dict[int, str]] = defaultdict(dict)
    partitions: dict[fx.Graph, dict[str, Partition]] = defaultdict(dict)
    times = Counter[str]()
    for name, origins in state.calls:
        own = set(origins) - state.in_libraries if name in state.code else set(origins)
        nodes = {node for node in own if node.op == "call_function"}
        nodes |= {user for node in nodes for user in node.users if user.target is operator.getitem}
        times[name] += 1
        tag = name + f" #{times[name]}" * (times[name] > 1)
        for graph in {node.graph for node in nodes}:
            members = sorted(node for node in nodes if node.graph is graph)
            kernel = Kernel(name, state.code.get(name), tuple(node.name for node in members))
            partitions[graph][tag] = Partition(kernel=kernel)
            for node in members:
                tags[graph].setdefault(tree.lineage.id_of(node), tag)
    for graph, by_id in tags.items():
        tree.reader.tags[graph] = Tags(by_id, partitions[graph])


_INDUCTOR = "torch._inductor"
_COMPILE, _PATTERNS = f"{_INDUCTOR}.compile_fx", f"{_INDUCTOR}.pattern_matcher"
_OBSERVER = "torch.fx.passes.graph_transform_observer"
_OWN_PASSES = {
    "fx_passes.pre_grad": ("fuse_fx",),
    "fx_passes.joint_graph": ("canonicalize_aten_ir_passes",),
    "fx_passes.replace_random": ("replace_random_passes",),
    "fx_passes.post_grad": ("view_to_reshape",),
    "fx_passes.freezing_patterns": ("freezing_passes",),
}

HOOKS = (
    *(
        Hook(_COMPILE, name, begin_compiler)
        for name in ("compile_fx", "compile_fx_aot", "compile_fx_inner")
    ),
    *(
        Hook(_COMPILE, f"_recursive_{when}_passes", begin_passes)
        for when in ("pre_grad", "joint_graph", "post_grad")
    ),
    Hook(_COMPILE, "_unlift_graph", begin_own_pass, (UNLIFTS, CHANGES_IO)),
    Hook(f"{_INDUCTOR}.freezing", "freeze", begin_own_pass, (CHANGES_IO,)),
    *(
        Hook(f"{_INDUCTOR}.{module}", name, begin_own_pass, optional=True)
        for module, names in _OWN_PASSES.items()
        for name in names
    ),
    Hook(_OBSERVER, "GraphTransformObserver.apply_gm_pass", begin_observed, optional=True),
    Hook(_OBSERVER, "GraphTransformObserver.apply_graph_pass", begin_observed, optional=True),
    Hook(_PATTERNS, "PatternMatcherPass.apply", begin_patterns, whole_object=True),
    Hook(_PATTERNS, "fwd_only", begin_helper),
    Hook(_PATTERNS, "joint_fwd_bwd", begin_helper),
    Hook(
        f"{_INDUCTOR}.codecache",
        "FxGraphCache.load_with_key",
        begin_cache_lookup,
        of_class=True,
        optional=True,
    ),
    Hook(f"{_INDUCTOR}.graph", "GraphLowering.codegen", begin_codegen),
    Hook(
        f"{_INDUCTOR}.codegen.wrapper",
        "PythonWrapperCodegen.define_kernel",
        note_code,
        optional=True,
    ),
    Hook(
        f"{_INDUCTOR}.debug", "set_kernel_post_grad_provenance_tracing", note_kernel, optional=True
    ),
    Hook(f"{_INDUCTOR}.scheduler", "Scheduler.codegen_extern_call", note_library_call),
)
