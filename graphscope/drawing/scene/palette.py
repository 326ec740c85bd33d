"""Sorts nodes into the hues that the theme has: by op category, partition or dtype."""

import re
import zlib
from functools import lru_cache
from typing import NamedTuple

from graphscope.drawing.scene.captions import op_name, value_type
from graphscope.model import Node, TensorType, TupleType


class Swatch(NamedTuple):
    hue: str
    meaning: str


# For each category, the patterns of its ops' names. The first category that matches is taken.
_CATEGORIES = {
    Swatch("violet", "quantization"): [r".*(quantize_|qparams|observer|fake_?quant|rescale).*"],
    Swatch("indigo", "delegate, control flow"): [
        r"call_delegate|cond|map_impl|while_loop|scan|wrap_.*"
    ],
    Swatch("teal", "normalization"): [r".*norm(\dd)?(_.*)?"],
    Swatch("blue", "convolution, matmul"): [
        r".*(conv(olution|\dd|_|transpose)|linear|attention).*",
        r"(add|badd)?b?mm|matmul|einsum|embedding.*|lstm|gru|mv",
    ],
    Swatch("orange", "activation"): [
        r".*(relu|gelu|silu|sigmoid|tanh|softmax|swish|softplus).*",
        r"[cs]?elu|glu|mish|clamp.*",
    ],
    Swatch("cyan", "pooling, reduction"): [
        r".*pool.*|mean|sum|prod|var|std|a?max|a?min|arg(max|min)",
        r"any|all|topk|sort|cumsum|var_mean|upsample.*|resize",
    ],
    Swatch("grey", "data movement"): [
        r"(as_|unsafe_)?(view|reshape|permute|transpose|expand|strided).*|t|to",
        r"(un)?(squeeze|flatten|bind|fold).*|(slice|select|split).*",
        r"getitem|cat|concat|stack|chunk|clone.*|contiguous|.*copy",
        r"(index|gather|scatter|repeat|alias|detach|dropout).*|.*pad.*",
        r"alloc|flip|roll|narrow|assert.*|sym_.*|identity",
    ],
}
_OTHER_OP = Swatch("pink", "other op")
_INPUT_OR_OUTPUT = Swatch("ink", "input, output")
_CONSTANT = Swatch("brown", "constant")
_DTYPES = {
    "f32": "blue", "f16": "cyan", "bf16": "teal", "f64": "indigo", "i8": "violet", "u8": "pink",
    "i32": "orange", "i64": "brown", "bool": "ink",
}  # fmt: skip
_PARTITION_HUES = ("blue", "violet", "teal", "pink", "indigo", "cyan", "brown")


def swatch(node: Node, colour: str) -> Swatch:
    if colour == "partition":
        if node.tag is None:
            return Swatch("grey", "no partition")
        return Swatch(partition_hue(node.tag), node.tag)
    if colour == "dtype":
        return _dtype_swatch(node)
    if node.constant is not None or node.op == "get_attr":
        return _CONSTANT
    if node.op in ("placeholder", "output"):
        return _INPUT_OR_OUTPUT
    return _category(op_name(node))


def _dtype_swatch(node: Node) -> Swatch:
    """A node with several results goes by the first."""
    result = value_type(node)
    while isinstance(result, TupleType) and result.items:
        result = result.items[0]
    if isinstance(result, TensorType) and result.dtype in _DTYPES:
        return Swatch(_DTYPES[result.dtype], result.dtype)
    return Swatch("grey", "other or unknown")


def partition_hue(tag: str) -> str:
    """Neighbouring tags get different hues, and a tag keeps its hue from step to step."""
    last_digits = re.search(r"[0-9]{1,9}\Z", tag)
    number = int(last_digits.group()) if last_digits else zlib.crc32(tag.encode(errors="replace"))
    return _PARTITION_HUES[number % len(_PARTITION_HUES)]


@lru_cache(maxsize=2048)
def _category(name: str) -> Swatch:
    name = name[:80].strip("_").lower().removeprefix("quantized_")
    for category, patterns in _CATEGORIES.items():
        if any(re.fullmatch(pattern, name) for pattern in patterns):
            return category
    return _OTHER_OP
