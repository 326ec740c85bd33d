"""Says which forms fit a graph, and writes one."""

from collections.abc import Callable

from torch import fx
from torch.export import ExportedProgram

from graphscope.experiments.pass_test.forms.builder import with_builder
from graphscope.experiments.pass_test.forms.model import exported, exported_module, traced
from graphscope.experiments.pass_test.forms.nodes import node_by_node
from graphscope.experiments.pass_test.forms.parts import Built, Parts
from graphscope.experiments.pass_test.small_graph import SmallGraph
from graphscope.experiments.pass_test.variant import Form

_WRITERS: dict[Form, Callable[[Parts], Built]] = {
    Form.TRACED: traced,
    Form.EXPORTED_MODULE: exported_module,
    Form.NODES: node_by_node,
    Form.EXPORTED: exported,
    Form.BUILDER: with_builder,
}


def forms_for(small: SmallGraph) -> list[Form]:
    """The one that comes nearest to how the real graph was made is first."""
    has_program = small.call.program is not None
    if small.is_in_a_dialect:
        return [Form.BUILDER, Form.EXPORTED, Form.NODES] if has_program else [Form.NODES]
    if has_program:
        return [Form.EXPORTED_MODULE, Form.EXPORTED, Form.NODES]
    if small.has_meta("val") and small.has_meta("torch_fn") and not small.call.context.tracing:
        return [Form.EXPORTED_MODULE, Form.TRACED, Form.NODES]
    return [Form.TRACED, Form.NODES]


def built_with(parts: Parts) -> Built:
    """Afterwards any graph, module or program is spelled as the test's own."""
    form, by_class = parts.variant.form, parts.spell.by_class
    built = _WRITERS[form](parts)
    if form.gives_a_program:
        built.module, built.runnable = "program.graph_module", "program.module()"
        by_class[ExportedProgram] = "program"
    by_class[fx.GraphModule] = built.module
    by_class[fx.Graph] = "program.graph" if form.gives_a_program else "module.graph"
    return built
