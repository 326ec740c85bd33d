"""The hooks on Inductor: its passes, and the kernels that it generates."""

from collections.abc import Sequence
from typing import Any

from graphscope.capture.frontends import compile_caches, kernels, patterns, serialized, unchanged
from graphscope.capture.frontends.compilers import Cache, Compiler, begin_compiler
from graphscope.capture.frontends.passes import (
    as_pass,
    begin_helper,
    function_role,
    is_lambda,
    is_users,
    name_of,
    pass_behind,
    request_pass,
)
from graphscope.capture.hooks.hook import AnyHook, Hook, HookedCall, Pass, Role, import_path
from graphscope.capture.steps.requests import CalleeId, Request
from graphscope.capture.steps.tree import StepTree
from graphscope.model.traits import CHANGES_IO, GENERATES_KERNELS, UNLIFTS

_OPTIONS_FOR_PASSES = (
    "pre_grad_custom_pass",
    "joint_custom_pre_pass",
    "joint_custom_post_pass",
    "post_grad_custom_pre_pass",
    "post_grad_custom_post_pass",
)
"""Inductor labels whatever runs in these places with the option, also passes of its own."""


def begin_passes(tree: StepTree, call: HookedCall) -> Request | None:
    return call.step(call.name, "stage") if tree.calls.around(Compiler) else None


def begin_own_pass(tree: StepTree, call: HookedCall) -> Request | None:
    return request_pass(tree, call, call.name, call["gm"])


def begin_freezing(tree: StepTree, call: HookedCall) -> Request | None:
    return request_pass(tree, call, call.name, call["aot_autograd_gm"])


def begin_observed_pass(tree: StepTree, call: HookedCall) -> Request | None:
    """Inductor runs most passes through a GraphTransformObserver."""
    observer = call.instance
    pass_ = pass_behind(call["pass_fn"])
    name = _observed_name(call["pass_fn"], label=observer.passname)
    # The pass may be hooked itself, and is then not to be a second step.
    callee_id = CalleeId(id(pass_))
    given = observer.gm.graph if call.name == "apply_graph_pass" else observer.gm
    return request_pass(
        tree,
        call,
        name,
        observer.gm,
        callee_id=callee_id,
        callee=import_path(pass_),
        function=call["pass_fn"],
        args=(given,),
        kwargs={},
    )


def _observed_role(call: HookedCall, running: Sequence[Role]) -> Role:
    """The observer also returns None for a pass that Inductor's own settings turn off."""
    name = _observed_name(call["pass_fn"], label=call.instance.passname)
    pass_ = pass_behind(call["pass_fn"])
    return Pass(name, import_path(pass_), CalleeId(id(pass_)), lambda: None)


def _observed_name(function: Any, label: str) -> str:
    """Inductor's label, unless that only says where a pass with a name of its own was run."""
    pass_ = pass_behind(function)
    is_plugged_in = is_users(function) or label in _OPTIONS_FOR_PASSES
    if is_lambda(pass_) or not is_plugged_in:
        return label
    return str(getattr(pass_, "pass_name", None) or name_of(function))


def begin_patterns(tree: StepTree, call: HookedCall) -> Request | None:
    matcher = call.instance
    outer_step = tree.calls.innermost
    name = _matcher_name(matcher, outer_step is not None and outer_step.kind == "pass")
    if name is None:
        return None
    return request_pass(tree, call, name, call.find_target(), callee=import_path(matcher))


def _patterns_role(call: HookedCall, running: Sequence[Role]) -> Role | None:
    name = _matcher_name(call.instance, any(isinstance(outer, Pass) for outer in running))
    if name is None:
        return None
    return as_pass(call, name, unchanged.zero_matches, import_path(call.instance))


def _matcher_name(matcher: Any, is_inside_pass: bool) -> str | None:
    """None for patterns that have no name, which are a part of the pass that applies them."""
    if not matcher.patterns or (is_inside_pass and not matcher.pass_name):
        return None
    return str(matcher.pass_name or "pattern_matcher")


def _is_cache_hit(result: Any) -> bool:
    compiled_graph, _details = result
    return compiled_graph is not None


_COMPILE = "torch._inductor.compile_fx"
_PASSES = "torch._inductor.fx_passes"
_PATTERNS = "torch._inductor.pattern_matcher"
_OBSERVER = "torch.fx.passes.graph_transform_observer"
_CACHE = Cache("Inductor", _is_cache_hit)


def hooks() -> list[AnyHook]:
    return [*_stages(), *_passes(), *_kernels(), *serialized.hooks(), *compile_caches.hooks()]


def _stages() -> list[Hook]:
    return [
        Hook(_COMPILE, "compile_fx", begin_compiler),
        Hook(_COMPILE, "compile_fx_aot", begin_compiler),
        Hook(_COMPILE, "compile_fx_inner", begin_compiler),
        Hook(_COMPILE, "_recursive_pre_grad_passes", begin_passes, name="pre_grad_passes"),
        Hook(_COMPILE, "_recursive_joint_graph_passes", begin_passes, name="joint_graph_passes"),
        Hook(_COMPILE, "_recursive_post_grad_passes", begin_passes, name="post_grad_passes"),
        _CACHE.hook("torch._inductor.codecache", "FxGraphCache.load_with_key"),
    ]


def _passes() -> list[Hook]:
    own_passes = [
        Hook(
            f"{_PASSES}.{module}", name, begin_own_pass, reads=("gm",), role=function_role(skipped)
        )
        for module, name, skipped in (
            ("pre_grad", "fuse_fx", unchanged.same_graph),
            ("joint_graph", "canonicalize_aten_ir_passes", unchanged.nothing),
            ("replace_random", "replace_random_passes", unchanged.zero_matches),
            ("post_grad", "view_to_reshape", unchanged.nothing),
            ("freezing_patterns", "freezing_passes", unchanged.nothing),
        )
    ]
    observed_passes = [
        Hook(
            _OBSERVER,
            f"GraphTransformObserver.{name}",
            begin_observed_pass,
            reads=("pass_fn",),
            role=_observed_role,
        )
        for name in ("apply_gm_pass", "apply_graph_pass")
    ]
    return [
        *own_passes,
        *observed_passes,
        Hook(
            _COMPILE,
            "_unlift_graph",
            begin_own_pass,
            (UNLIFTS, CHANGES_IO),
            reads=("gm",),
            name="unlift_graph",
        ),
        Hook(
            "torch._inductor.freezing",
            "freeze",
            begin_freezing,
            (CHANGES_IO,),
            reads=("aot_autograd_gm",),
            role=function_role(unchanged.module_and_all_inputs),
        ),
        Hook(
            _PATTERNS,
            "PatternMatcherPass.apply",
            begin_patterns,
            whole_object=True,
            role=_patterns_role,
        ),
        Hook(
            _PATTERNS,
            "PatternEntry.apply",
            patterns.begin_match,
            reads=("graph", "node"),
            role=patterns.match_role,
        ),
        Hook(_PATTERNS, "fwd_only", begin_helper),
        Hook(_PATTERNS, "joint_fwd_bwd", begin_helper),
    ]


def _kernels() -> list[Hook]:
    return [
        Hook(
            "torch._inductor.graph",
            "GraphLowering.codegen",
            kernels.begin_codegen,
            (GENERATES_KERNELS,),
        ),
        Hook(
            "torch._inductor.codegen.wrapper",
            "PythonWrapperCodegen.define_kernel",
            kernels.note_code,
            reads=("kernel_name", "kernel_body"),
        ),
        Hook(
            "torch._inductor.debug",
            "set_kernel_post_grad_provenance_tracing",
            kernels.note_kernel,
            reads=("node_schedule", "kernel_name", "is_extern"),
        ),
        Hook(
            "torch._inductor.scheduler",
            "Scheduler.codegen_extern_call",
            kernels.note_library_call,
            reads=("scheduler_node",),
        ),
    ]
