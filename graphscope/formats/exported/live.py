"""What a snapshot derives from a node's meta and strides, derived alike for a saved node."""

import re
import sys
from functools import lru_cache
from typing import Any

from graphscope.model import Plain, Source

_CHANNELS_LAST = {4: (0, 2, 3, 1), 5: (0, 2, 3, 4, 1)}
_INDEXED = re.compile(r"\[['\"]?([^\]'\"]*)['\"]?\]")


@lru_cache(maxsize=4096)
def modules_in(stack: Plain) -> tuple[str, ...]:
    if not isinstance(stack, dict):
        return ()
    paths = (entry[0] for entry in stack.values() if isinstance(entry, tuple) and entry)
    names = (_module_name(path) for path in paths if isinstance(path, str))
    return tuple(dict.fromkeys(name for name in names if name))


def _module_name(path: str) -> str:
    """Dynamo writes `L['self'].layers[0]` for `layers.0`, and export has a name for no module."""
    if path.startswith("_empty_nn_module_stack"):
        return ""
    if path.startswith("L['"):
        path = _INDEXED.sub(r".\1", path.partition("]")[2]).replace("._modules", "").lstrip(".")
    return sys.intern(path)


_FRAME = re.compile(r'File "(.*)", line (\d{1,9}), in .*(?:\n +(?!File ")(\S.*))?')
_NOT_OWN = re.compile(r"-packages[/\\]torch[/\\]|^<eval_with_key>")


@lru_cache(maxsize=4096)
def source_in(stack_trace: str) -> Source | None:
    """The innermost frame outside torch; for a model of torch's own modules, the innermost."""
    frames = _FRAME.findall(stack_trace)
    own = [frame for frame in frames if not _NOT_OWN.search(frame[0])]
    if not frames:
        return None
    file, line, code = (own or frames)[-1]
    return Source(sys.intern(file), int(line), code.strip())


def dim_order_of(shape: tuple[int | str, ...], strides: tuple[Any, ...]) -> tuple[int, ...] | None:
    """The order of the dimensions in memory, or None for the default one."""
    if len(strides) != len(shape) or None in strides or 0 in shape:
        return None
    # The stride of a dimension of one element is arbitrary, and varies from one trace to the next.
    telling = [dim for dim, size in enumerate(shape) if size != 1 and strides[dim] != 0]
    ordered = sorted(telling, key=lambda dim: -strides[dim])
    if ordered == telling:
        return None
    channels_last = _CHANNELS_LAST.get(len(shape), ())
    if [dim for dim in channels_last if dim in telling] == ordered:
        return channels_last
    moved = dict(zip(telling, ordered, strict=True))
    return tuple(moved.get(dim, dim) for dim in range(len(shape)))


def spec_text(value: bytes) -> str:
    """A compile spec is text for some backends, and packed numbers for others."""
    try:
        text = value.decode()
    except UnicodeDecodeError:
        text = "\0"
    return text if "".join(text.split()).isprintable() else f"0x{value.hex()}"
