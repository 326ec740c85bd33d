"""The inspector's sections that a node gives by itself, whatever graph it is in."""

from collections.abc import Iterator

from graphscope.analysis.quant import QuantArgs
from graphscope.analysis.reports.tables import byte_size
from graphscope.explorer.spans import Json, Row, clipped, section, styled
from graphscope.model import Constant, Node, Plain, printed, with_dim_order

ORIGINS = {"annotation": "(annotated)", "observer": "(observer)", "folded": "(folded into meta)"}


def short_name(node: Node) -> str:
    """`convolution` for `aten.convolution.default`; for what calls nothing, its role."""
    if node.operator:
        return node.operator.name.rpartition(".")[2]
    if node.constant:
        return "constant" if node.constant.kind == "tensor" else node.constant.kind
    return {"placeholder": "input", "get_attr": "attribute"}.get(node.op, node.op)


def quant_text(args: QuantArgs) -> str:
    """A few short lines, without what is not known."""
    lines = (
        (
            ("", args.dtype),
            ("range ", None if args.quant_min is None else f"{args.quant_min}…{args.quant_max}"),
        ),
        (
            ("", "dynamic" if args.dynamic else None),
            ("per ", None if args.granularity == "tensor" else args.granularity),
            ("axis ", args.axis),
            ("size ", _number(args.group_size)),
        ),
        (("scale ", _number(args.scale)),),
        (("zero point ", _number(args.zero_point)),),
        (("shared with ", args.shared_with),),
        (("", ORIGINS.get(args.origin)),),
    )
    texts = (
        ", ".join(f"{word}{value}" for word, value in line if value is not None) for line in lines
    )
    return clipped("\n".join(filter(None, texts)))


def _number(value: Plain) -> str | None:
    if value is None:
        return None
    return f"{value:.6g}" if isinstance(value, float) else printed(value)


def constant_rows(constant: Constant) -> Iterator[Row]:
    yield "kind", [constant.kind + (", mutated" if constant.mutated else "")]
    yield "name", [constant.name]
    yield "type", [with_dim_order(constant.type) if constant.type else "unknown"]
    yield "size", [byte_size(constant.size)]
    if constant.view:
        yield "view", [constant.view]
    if constant.values is not None:
        yield "values", [clipped(printed(constant.values))]


def type_row(node: Node) -> Row:
    return "type", [with_dim_order(node.type) if node.type else styled("unknown", "muted")]


def source_section(node: Node) -> list[Json]:
    rows: list[Row] = [("module", [node.module[-1]])] if node.module else []
    if source := node.source:
        file = source.file.replace("\\", "/").rpartition("/")[2]
        rows.append(("line", [f"{file}:{source.line}"]))
        rows += [("", [styled(source.code, "code")])] if source.code else []
    return section("Source", rows)


def meta_sections(node: Node) -> list[Json]:
    spec = node.meta.get("spec")
    plans = [] if spec is None else spec if isinstance(spec, tuple) else [spec]
    plan: list[Row] = [
        (f"{key}[{at}]" if len(plans) > 1 else key, [clipped(printed(value))])
        for at, fields in enumerate(plans)
        for key, value in (fields.items() if isinstance(fields, dict) else [("spec", fields)])
    ]
    meta: list[Row] = [
        (key, [clipped(value if isinstance(value, str) else printed(value))])
        for key, value in sorted(node.meta.items())
    ]
    return [*section("Memory plan", plan), *section("All meta", meta, folded=True)]
