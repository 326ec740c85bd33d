"""The words in a picture: short names for ops, types, constants and quant args."""

from functools import lru_cache

from graphscope.analysis.quant import QuantArgs, quant_args
from graphscope.drawing.scene.text import short
from graphscope.model import (
    Node,
    Partition,
    Plain,
    TupleType,
    ValueType,
    printed,
    refs,
    with_dim_order,
)

_LONGEST_TYPE = 36


def op_name(node: Node) -> str:
    """`convolution` for `aten.convolution.default`."""
    if node.constant is not None:
        return "constant" if node.constant.kind == "tensor" else node.constant.kind
    if node.op == "placeholder":
        return "input"
    if node.op in ("output", "get_attr"):
        return node.op
    return _last_word(node.operator.name if node.operator else node.target)


@lru_cache(maxsize=2048)
def _last_word(name: str) -> str:
    word = name.rpartition(".")[2] or name
    if "batch_norm" in word and word.lstrip("_").startswith("native_"):
        return "batch_norm"
    return word.removeprefix("executorch_")


@lru_cache(maxsize=2048)
def type_lines(value_type: ValueType | None) -> tuple[str, ...]:
    """The dtype and the shape, then the dim order where it is not the default."""
    if value_type is None:
        return ()
    plain = str(value_type)
    if isinstance(value_type, TupleType) and len(value_type.items) > 1 and len(plain) > 24:
        return _tuple_lines(value_type)
    lines = [plain]
    order = with_dim_order(value_type).removeprefix(plain).strip()
    if order:
        lines.append(order)
    return tuple(short(line, _LONGEST_TYPE) for line in lines)


def _tuple_lines(value_type: TupleType) -> tuple[str, ...]:
    """The first item on one line, and the second or a count of the others on the next."""
    first, *others = ["?" if item is None else str(item) for item in value_type.items]
    rest = others[0] if len(others) == 1 else f"{len(others)} more"
    return f"({short(first, _LONGEST_TYPE)},", f"{short(rest, _LONGEST_TYPE)})"


def type_text(value_type: ValueType | None) -> str:
    return " ".join(type_lines(value_type))


def value_type(node: Node) -> ValueType | None:
    if node.type is None and node.constant is not None:
        return node.constant.type
    return node.type


def partition_title(tag: str | None, origin: Partition) -> str:
    """Leaves out what was not observed."""
    words = []
    if origin.round is not None:
        words.append(f"round {origin.round}")
    if tag:
        words.append(tag)
    if origin.backend:
        words.append(origin.backend)
    return " · ".join(words)


def roles(node: Node) -> dict[str, str]:
    """For each node that `node` reads through a named parameter, the name of that parameter."""
    parameters = node.operator.parameters if node.operator else ()
    arguments = [*zip(parameters, node.args, strict=False), *node.kwargs.items()]
    role_of: dict[str, str] = {}
    for parameter, value in arguments:
        for ref in refs(value):
            role_of.setdefault(ref, parameter)
    return role_of


def quant_text(node: Node) -> str:
    """`i8 s=0.021 z=-3`, or the granularity where there is more than one scale."""
    args = next(iter(quant_args(node)), None)
    return "quantized" if args is None else _quant_text(args)


def quant_texts(node: Node) -> dict[str, str]:
    """The quant args that `node` has in its meta, by the tensor that they are for."""
    in_meta = (args for args in quant_args(node) if args.origin in ("annotation", "folded"))
    return {args.role: _quant_text(args) for args in in_meta}


def _quant_text(args: QuantArgs) -> str:
    words = []
    if args.dtype:
        words.append(args.dtype)
    if args.dynamic:
        words.append("dynamic")
    if args.granularity != "tensor":
        words.append(f"per {args.granularity}")
    else:
        if isinstance(args.scale, int | float):
            words.append(f"s={number(args.scale)}")
        if isinstance(args.zero_point, int | float):
            words.append(f"z={number(args.zero_point)}")
    return short(" ".join(words), 32)


def number(value: Plain) -> str:
    return f"{value:.3g}" if isinstance(value, float) else printed(value)
