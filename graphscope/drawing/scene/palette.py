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


_CATEGORIES = tuple(
    (Swatch(hue, meaning), re.compile(pattern))
    for hue, meaning, pattern in (
        ("violet", "quantization", r".*(quantize_|qparams|observer|fake_?quant|rescale).*"),
        (
            "indigo",
            "delegate, control flow",
            r"call_delegate|cond|map_impl|while_loop|scan|wrap_.*",
        ),
        ("teal", "normalization", r".*norm(\dd)?(_.*)?"),
        ("blue", "convolution, matmul", r".*(conv(olution|\dd|_|transpose)|linear|attention).*"),
        ("blue", "convolution, matmul", r"(add|badd)?b?mm|matmul|einsum|embedding.*|lstm|gru|mv"),
        ("orange", "activation", r".*(relu|gelu|silu|sigmoid|tanh|softmax|swish|softplus).*"),
        ("orange", "activation", r"[cs]?elu|glu|mish|clamp.*"),
        ("cyan", "pooling, reduction", r".*pool.*|mean|sum|prod|var|std|a?max|a?min|arg(max|min)"),
        ("cyan", "pooling, reduction", r"any|all|topk|sort|cumsum|var_mean|upsample.*|resize"),
        (
            "grey",
            "data movement",
            r"(as_|unsafe_)?(view|reshape|permute|transpose|expand|strided).*|t|to",
        ),
        ("grey", "data movement", r"(un)?(squeeze|flatten|bind|fold).*|(slice|select|split).*"),
        ("grey", "data movement", r"getitem|cat|concat|stack|chunk|clone.*|contiguous|.*copy"),
        ("grey", "data movement", r"(index|gather|scatter|repeat|alias|detach|dropout).*|.*pad.*"),
        ("grey", "data movement", r"alloc|flip|roll|narrow|assert.*|sym_.*|identity"),
    )
)
_ARITHMETIC = Swatch("pink", "other op")
_ENDS = Swatch("ink", "input, output")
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
        found = value_type(node)
        while isinstance(found, TupleType) and found.items:
            found = found.items[0]
        if isinstance(found, TensorType) and found.dtype in _DTYPES:
            return Swatch(_DTYPES[found.dtype], found.dtype)
        return Swatch("grey", "other or unknown")
    if node.constant is not None or node.op == "get_attr":
        return _CONSTANT
    return _ENDS if node.op in ("placeholder", "output") else _category(op_name(node))


def partition_hue(tag: str) -> str:
    """Neighbouring tags get different hues, and a tag keeps its hue from step to step."""
    digits = tag[len(tag.rstrip("0123456789")) :][-9:]
    number = int(digits) if digits else zlib.crc32(tag.encode(errors="replace"))
    return _PARTITION_HUES[number % len(_PARTITION_HUES)]


@lru_cache(maxsize=2048)
def _category(name: str) -> Swatch:
    name = name[:80].strip("_").lower().removeprefix("quantized_")
    return next((found for found, pattern in _CATEGORIES if pattern.fullmatch(name)), _ARITHMETIC)
