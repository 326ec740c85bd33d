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
    if node.op in ("placeholder", "output", "get_attr"):
        return "input" if node.op == "placeholder" else node.op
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
    order = with_dim_order(value_type).removeprefix(plain).strip()
    if isinstance(value_type, TupleType) and len(value_type.items) > 1 and len(plain) > 24:
        first, *others = value_type.items
        rest = str(others[0] or "?") if len(others) == 1 else f"{len(others)} more"
        return f"({short(str(first or '?'), _LONGEST_TYPE)},", f"{short(rest, _LONGEST_TYPE)})"
    return tuple(short(line, _LONGEST_TYPE) for line in (plain, order) if line)


def type_text(value_type: ValueType | None) -> str:
    return " ".join(type_lines(value_type))


def value_type(node: Node) -> ValueType | None:
    return node.type or (node.constant.type if node.constant else None)


def partition_title(tag: str, origin: Partition | None) -> str:
    """Leaves out what was not observed."""
    origin = origin or Partition()
    words = (None if origin.round is None else f"round {origin.round}", tag, origin.backend)
    return " · ".join(word for word in words if word)


def roles(node: Node) -> dict[str, str]:
    """For each node that `node` reads, the name of the parameter; empty where it has none."""
    names = node.operator.parameters if node.operator else ()
    found: dict[str, str] = {}
    for name, value in (*zip(names, node.args, strict=False), *node.kwargs.items()):
        for ref in refs(value):
            found.setdefault(ref, name)
    return found


def quant_text(node: Node) -> str:
    """`i8 s=0.021 z=-3`, or the granularity where there is more than one scale."""
    args = next(iter(quant_args(node)), None)
    return "quantized" if args is None else _quant_text(args)


def quant_texts(node: Node) -> dict[str, str]:
    """The quant args that `node` has in its meta, by the tensor that they are for."""
    in_meta = (args for args in quant_args(node) if args.origin in ("annotation", "folded"))
    return {args.role: _quant_text(args) for args in in_meta}


def _quant_text(args: QuantArgs) -> str:
    words = [args.dtype, "dynamic" * args.dynamic]
    if args.granularity != "tensor":
        words.append(f"per {args.granularity}")
    else:
        numbers = {"s": args.scale, "z": args.zero_point}
        words += [f"{k}={number(n)}" for k, n in numbers.items() if isinstance(n, int | float)]
    return short(" ".join(filter(None, words)), 32)


def number(value: Plain) -> str:
    return f"{value:.3g}" if isinstance(value, float) else printed(value)
