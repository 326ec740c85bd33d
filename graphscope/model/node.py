"""One FX node as frozen data, free of its graph so that snapshots can share it."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from graphscope.model.backend import QuantMeta
from graphscope.model.value_types import TensorType, ValueType
from graphscope.model.values import FrozenDict, Plain, Ref, refs

Dialect: TypeAlias = Literal["aten", "edge", "backend", "out", "higher_order", "python", "module"]
ConstantKind: TypeAlias = Literal["parameter", "buffer", "tensor"]
CONSTANT_KINDS: dict[str, ConstantKind] = {
    "parameter": "parameter",
    "buffer": "buffer",
    "constant_tensor": "tensor",
}
"""By the kind of the input in a signature."""


@dataclass(frozen=True, slots=True)
class Operator:
    """What only torch knows about the thing that a node calls."""

    name: str
    """Without overload or dialect: `aten.mul`, `operator.getitem`; for a module, its class."""
    dialect: Dialect
    """`aten` is any registered operator, custom ones too, before the edge stage."""
    parameters: tuple[str, ...] = ()
    """The names of the positional parameters in its schema, if it has one."""
    writes: tuple[str, ...] = ()
    """The parameters, positional or keyword, that it mutates."""
    random: bool = False
    defaults: FrozenDict[str] = field(default_factory=FrozenDict)
    """For each parameter that has a default, that value as printed."""
    aliases: tuple[str, ...] = ()
    """The parameters whose memory its result may share, as its schema says."""


@dataclass(frozen=True, slots=True)
class Constant:
    """The tensor behind a lifted input or a `get_attr`, without its data."""

    kind: ConstantKind
    name: str
    """Its name in the model: `layers.0.weight`."""
    type: TensorType | None = None
    size: int | None = None
    """In bytes."""
    mutated: bool = False
    storage: int | None = None
    """Equal for tensors that share memory, and never reused in a process. None if unknown."""
    view: str = ""
    """Offset and strides within the storage; empty for a contiguous tensor at its start."""
    version: int | None = None
    """torch's count of in-place edits."""
    digest: str | None = None
    """A fingerprint of the contents, equal for copies. None if the data was not seen."""
    values: Plain = None
    """The elements of a tiny tensor."""
    outline: Plain = None
    """Of scales and zero points: the least and greatest element in each of up to 64 even runs."""

    @property
    def dtype(self) -> str | None:
        return self.type.dtype if self.type else None

    @property
    def shape(self) -> tuple[int | str, ...] | None:
        return self.type.shape if self.type else None


@dataclass(frozen=True, slots=True)
class Source:
    """The innermost line of the user's model that made a node."""

    file: str
    """A path, or `Cell [7]` for a cell of a notebook."""
    line: int
    code: str


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """Compared by identity: two snapshots hold the same object where nothing at all differs."""

    name: str
    op: str
    target: str
    """`aten.mul.Tensor` in the aten and edge dialects alike; else the attribute or input name."""
    args: tuple[Plain, ...] = ()
    kwargs: FrozenDict[Plain] = field(default_factory=FrozenDict)
    operator: Operator | None = None
    """Set for the three `call_*` ops."""
    type: ValueType | None = None
    """From `meta["val"]` or, in Dynamo's graph, `meta["example_value"]`."""
    meta: FrozenDict[Plain] = field(default_factory=FrozenDict)
    tag: str | None = None
    """Its delegation tag, or else the partition or the kernel that it was seen to be put in."""
    constant: Constant | None = None
    module: tuple[str, ...] = ()
    """The modules around it, outermost first, without the root: ("layers.0", "layers.0.mlp")."""
    source: Source | None = None
    quant_meta: tuple[QuantMeta, ...] = ()
    """The keys of its meta that an installed package declared to hold quant args."""
    operands: tuple[str, ...] = field(init=False)
    """The nodes named in args and kwargs, in order, repeats included."""

    def __post_init__(self) -> None:
        operands: list[str] = []
        for value in (*self.args, *self.kwargs.values()):
            if type(value) is Ref:
                operands.append(value)
            elif isinstance(value, tuple | dict):
                operands += refs(value)
        object.__setattr__(self, "operands", tuple(operands))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The nodes that it reads, each once."""
        return tuple(dict.fromkeys(self.operands))

    @property
    def delegation_tag(self) -> str | None:
        """Its tag, if that is in its meta, where ExecuTorch reads it."""
        return self.tag if "delegation_tag" in self.meta else None

    def arguments(self) -> dict[str, Plain]:
        """Args and kwargs by parameter name; a positional one with no name is `arg 2`."""
        names = self.operator.parameters if self.operator else ()
        named = {}
        for position, value in enumerate(self.args):
            name = names[position] if position < len(names) else f"arg {position}"
            named[name] = value
        return named | self.kwargs
