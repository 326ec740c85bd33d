"""Redacts arguments and meta: a string stays only if it is known to be one of torch's own words."""

import re
from collections.abc import Mapping

from graphscope.formats.redaction.placeholders import Placeholders
from graphscope.model import FrozenDict, Node, Plain, Ref, Text
from graphscope.plugins.registry import built_in_backends

_NAMES_IN_META: dict[str, type | tuple[type, ...]] = {
    "val": Text,
    "example_value": Text,
    "eager_input_vals": Text,
    "original_aten": Text,
    "tensor_meta": (dict, tuple),
    "spec": (dict, tuple),
    "nn_module_stack": dict,
    "fwd_nn_module_stack": dict,
    "torch_fn": tuple,
    "from_node": tuple,
    "quantization_annotation": dict,
    "observer": dict,
    "delegation_tag": str,
    "desc": dict,
    "xnn_partitioner_config": (str, tuple),
    "XNN_FUSED_ACTIVATION": dict,
}
"""The keys under which torch and ExecuTorch keep names and types, with the form that those have.

Anything else under such a key is outside text, as the `val` of a string input is.
"""
_SOURCE_IN_META = frozenset({"stack_trace", "output_stack_traces"})

_TAKE_NAMES = frozenset({"aten.einsum", "torch.functional.einsum", "getattr"})
"""The operators whose string argument is a part of the graph: an equation, an attribute."""
_OPTIONS = frozenset(
    {
        "none", "tanh", "floor", "trunc", "same", "valid", "left", "right", "ij", "xy",
        "constant", "reflect", "replicate", "circular", "zeros", "border", "reflection",
        "sum", "mean", "prod", "amax", "amin", "add", "multiply", "batchmean",
        "nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area",
        "forward", "backward", "ortho", "fro", "nuc", "cpu", "cuda", "start", "stop", "step",
    }
)  # fmt: skip
"""The words that torch's operators take as options."""
_SIZE = r"([\d\s*+/%(),-]|[su]\d+)*"
_TORCH_VALUE = re.compile(
    "|".join(
        (
            r"(torch|aten|prims|operator|higher_order)(\.\w+)+",
            r"(cpu|cuda|meta|mps|xpu)(:\d+)?",
            rf"(bool|bf16|[fiuc]\d+)\[{_SIZE}\]",
            r"slice\(((None|-?\d+)(, )?){3}\)",
            r"Ellipsis|…",
            _SIZE,
        )
    )
)
"""The printed forms of a dtype, an operator, a device, a tensor, a slice and a symbolic size."""


class ValueRedaction:
    def __init__(self, placeholders: Placeholders) -> None:
        self._placeholders = placeholders
        quant_keys = (meta.key for backend in built_in_backends() for meta in backend.quant_meta)
        self._names_in_meta = _NAMES_IN_META | dict.fromkeys(quant_keys, dict)

    def args(self, node: Node) -> Plain:
        if node.operator and node.operator.name in _TAKE_NAMES:
            return node.args
        return self.value(node.args, "arguments")

    def kwargs(self, node: Node) -> Plain:
        return FrozenDict({key: self.value(item, "arguments") for key, item in node.kwargs.items()})

    def meta(self, node: Node) -> FrozenDict[Plain]:
        names_in_meta = self._names_in_meta | {quant.key: dict for quant in node.quant_meta}
        redacted = {}
        for key, item in node.meta.items():
            if key in _SOURCE_IN_META:
                continue
            if isinstance(item, names_in_meta.get(key, ())):
                redacted[key] = item
            else:
                redacted[self.key(key)] = self.value(item, f"meta {key}")
        return FrozenDict(redacted)

    def key(self, key: str) -> str:
        """The key of a meta entry or of a compile spec is a name, unless it cannot be one."""
        return key if key.isidentifier() else self._placeholders.of(key, "keys")

    def value(self, value: Plain, place: str) -> Plain:
        if isinstance(value, str):
            return self._text(value, place)
        if isinstance(value, tuple):
            return tuple([self.value(item, place) for item in value])
        if isinstance(value, dict):
            keys = [self._text(key, place) for key in value]
            items = [self.value(item, place) for item in value.values()]
            return FrozenDict(zip(keys, items, strict=True))
        return value

    def _text(self, text: str, place: str) -> str:
        if isinstance(text, Ref) or text in _OPTIONS:
            return text
        if isinstance(text, Text) and _TORCH_VALUE.fullmatch(text):
            return text
        return self._placeholders.of(text, place)


def without_strings(defaults: Mapping[str, str]) -> FrozenDict[str]:
    """An operator's printed defaults, less the strings among them that are not torch's options."""
    kept = {}
    for parameter, default in defaults.items():
        has_string = "'" in default or '"' in default
        if not has_string or default.strip("'") in _OPTIONS:
            kept[parameter] = default
    return FrozenDict(kept)
