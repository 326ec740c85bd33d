"""The hooks on torch.fx: the making of nodes, passes and pass managers."""

from graphscope.capture.frontends import lineage, passes, unchanged
from graphscope.capture.hooks.hook import AnyHook, Hook, NodeHook
from graphscope.model.traits import REWRITES_PATTERNS

_NODE = "torch.fx.node"
_GRAPH = "torch.fx.graph"
_INTERPRETER = "torch.fx.interpreter"
_PASSES = "torch.fx.passes"
_REWRITER = "torch.fx.subgraph_rewriter"


def hooks() -> list[AnyHook]:
    return [
        # Nodes
        NodeHook(_NODE, "Node.__init__", lineage.new_node, hot=True),
        NodeHook(_NODE, "Node.__setstate__", lineage.restored_node),
        NodeHook(
            _NODE, "Node.replace_all_uses_with", lineage.replaced_node, reads=("replace_with",)
        ),
        NodeHook(_GRAPH, "Graph.node_copy", lineage.node_copy, hot=True),
        NodeHook(_GRAPH, "Graph.__deepcopy__", lineage.copied_graph),
        NodeHook(_GRAPH, "Graph.erase_node", lineage.erase_node),
        NodeHook(_INTERPRETER, "Interpreter.run_node", lineage.run_node, hot=True),
        NodeHook(f"{_PASSES}.utils.fuser_utils", "fuse_as_graphmodule", lineage.fused_partition),
        # Passes
        *passes.methods(f"{_PASSES}.infra.pass_base", "PassBase.__call__", "PassBase.call"),
        Hook(
            f"{_PASSES}.infra.pass_manager",
            "PassManager.__call__",
            passes.begin_pass_manager,
            role=passes.runner_role(unchanged.pass_result),
        ),
        Hook(
            f"{_PASSES}.pass_manager",
            "PassManager.__call__",
            passes.begin_pass_manager,
            role=passes.runner_role(unchanged.same_graph),
        ),
        Hook(
            _INTERPRETER,
            "Transformer.transform",
            passes.begin_transformer,
            role=passes.transformer_role,
        ),
        *passes.functions(
            _REWRITER,
            "replace_pattern",
            "replace_pattern_with_filters",
            skipped=unchanged.no_matches,
            traits=(REWRITES_PATTERNS,),
        ),
    ]
