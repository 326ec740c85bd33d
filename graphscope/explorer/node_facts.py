"""The inspector's sections that a node gives by itself, whatever graph it is in."""

from collections.abc import Iterator, Mapping

from graphscope.analysis.facts.modules import line_of
from graphscope.analysis.wording import byte_size
from graphscope.explorer.quantization import spread
from graphscope.explorer.spans import Json, Row, clipped, section, styled
from graphscope.model import Constant, Node, Plain, Source, printed, with_dim_order


def short_name(node: Node) -> str:
    """`convolution` for `aten.convolution.default`; for what calls nothing, its role."""
    if node.operator:
        return node.operator.name.rpartition(".")[2]
    if node.constant:
        return "constant" if node.constant.kind == "tensor" else node.constant.kind
    return {"placeholder": "input", "get_attr": "attribute"}.get(node.op, node.op)


def constant_rows(constant: Constant) -> Iterator[Row]:
    yield "kind", [constant.kind + (", mutated" if constant.mutated else "")]
    yield "name", [constant.name]
    yield "type", [with_dim_order(constant.type) if constant.type else "unknown"]
    yield "size", [byte_size(constant.size)]
    if constant.view:
        yield "view", [constant.view]
    if constant.values is not None:
        yield "values", [clipped(printed(constant.values))]
    elif constant.outline:
        yield "values", spread(None, constant.outline, constant.shape)


def type_row(node: Node) -> Row:
    return "type", [with_dim_order(node.type) if node.type else styled("unknown", "muted")]


def node_sections(node: Node) -> list[Json]:
    return [*source_section(node), *plan_section(node), *meta_section(node.meta)]


def source_section(node: Node) -> list[Json]:
    rows: list[Row] = [("module", [node.module[-1]])] if node.module else []
    return section("Source", [*rows, *source_rows(node.source)])


def source_rows(source: Source | None) -> Iterator[Row]:
    if source:
        yield "line", [str(line_of(source))]
        if source.code:
            yield "", [styled(source.code, "code")]


def plan_section(node: Node) -> list[Json]:
    spec = node.meta.get("spec")
    if spec is None:
        return []
    # A node with several results has a plan for each.
    plans = spec if isinstance(spec, tuple) else (spec,)
    rows: list[Row] = []
    for index, plan in enumerate(plans):
        fields = plan if isinstance(plan, dict) else {"spec": plan}
        for key, value in fields.items():
            label = f"{key}[{index}]" if len(plans) > 1 else key
            rows.append((label, [clipped(printed(value))]))
    return section("Memory plan", rows)


def meta_section(meta: Mapping[str, Plain]) -> list[Json]:
    rows: list[Row] = [
        (key, [clipped(value if isinstance(value, str) else printed(value))])
        for key, value in sorted(meta.items())
    ]
    return section("All meta", rows, folded=True)
