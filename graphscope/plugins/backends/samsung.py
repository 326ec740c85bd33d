"""Samsung's Exynos backend."""

from graphscope.plugins.backend import Backend, QuantMeta

_NAMES = {"dtype": ("quant_dtype",)}

SAMSUNG = Backend(
    ids=("EnnBackend",),
    meaningful_meta=("activation", "requantize"),
    quant_meta=(QuantMeta("quantize_attrs", names=_NAMES),),
)
