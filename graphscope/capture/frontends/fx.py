"""The hooks on torch.fx: the making of nodes, passes and pass managers."""

from graphscope.capture.frontends import lineage, passes
from graphscope.capture.hooks.hook import Hook
from graphscope.model.traits import REWRITES_PATTERNS

_PASSES = "torch.fx.passes"

HOOKS = (
    Hook("torch.fx.node", "Node.__init__", nodes=lineage.new_node, hot=True),
    Hook("torch.fx.node", "Node.__setstate__", nodes=lineage.restored_node),
    Hook("torch.fx.node", "Node.replace_all_uses_with", nodes=lineage.replace_all_uses_with),
    Hook("torch.fx.graph", "Graph.node_copy", nodes=lineage.node_copy, hot=True),
    Hook("torch.fx.graph", "Graph.__deepcopy__", nodes=lineage.deepcopy),
    Hook("torch.fx.graph", "Graph.erase_node", nodes=lineage.erase_node),
    Hook("torch.fx.interpreter", "Interpreter.run_node", nodes=lineage.run_node, hot=True),
    Hook(f"{_PASSES}.utils.fuser_utils", "fuse_as_graphmodule", nodes=lineage.fuse),
    *passes.methods(f"{_PASSES}.infra.pass_base", "PassBase.__call__", "PassBase.call"),
    Hook(f"{_PASSES}.infra.pass_manager", "PassManager.__call__", passes.begin_pass_manager),
    Hook(f"{_PASSES}.pass_manager", "PassManager.__call__", passes.begin_pass_manager),
    Hook("torch.fx.interpreter", "Transformer.transform", passes.begin_transformer),
    *(
        Hook("torch.fx.subgraph_rewriter", name, passes.begin_function, (REWRITES_PATTERNS,))
        for name in ("replace_pattern", "replace_pattern_with_filters")
    ),
)
