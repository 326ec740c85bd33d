"""What the inspector says of a node's tensors around a kept step. None of it is ever saved."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TensorSummary:
    type: str
    """`f32[2,8]`, with its dim order; for what is no tensor, its Python type."""
    count: int | None = None
    """Of its elements. None for a value that holds no numbers."""
    least: float | None = None
    """This and the next two are of the finite elements, and None if there are none."""
    greatest: float | None = None
    mean: float | None = None
    nans: int = 0
    infinities: int = 0
    remark: str = ""
    """What was done to it to get these numbers: `dequantized with scale 0.1 and zero point 0`."""


@dataclass(frozen=True, slots=True)
class Histogram:
    """Of the finite elements of both sides, in the same bins."""

    edges: tuple[float, ...]
    """One more than there are bins. A bin of integers holds those below its upper edge."""
    before: tuple[int, ...]
    """Empty for a side that has no finite element."""
    after: tuple[int, ...]
    of_integers: bool
    masked: int = 0
    """How many elements are left out for being far below the rest, as an attention mask's are."""


@dataclass(frozen=True, slots=True)
class Position:
    index: tuple[int, ...]
    before: float
    after: float


@dataclass(frozen=True, slots=True)
class Channels:
    """How the error is spread along one dimension."""

    dim: int
    count: int
    worst: int
    share: float
    """The worst channel's, of the squared error, or else of the elements that are not finite."""
    outline: tuple[float, ...]
    """The greatest share in each of a few runs of channels."""


@dataclass(frozen=True, slots=True)
class TensorDifference:
    unequal: int
    """How many elements differ. Two NaNs do not."""
    rearranged: str = ""
    """What was done to the tensor after to pair the elements: `permute(0, 3, 1, 2)`."""
    not_finite: int = 0
    """How many of the unequal elements are NaN or infinite on a side."""
    is_rounding: bool = False
    sqnr: float | None = None
    worst: Position | None = None
    """Its index is in the tensor before, and so is the dimension of `channels`."""
    channels: Channels | None = None


@dataclass(frozen=True, slots=True)
class ComparedTensors:
    """One of a node's results. A side that lacks it is None."""

    before: TensorSummary | None
    after: TensorSummary | None
    histogram: Histogram | None
    difference: TensorDifference | str | None
    """Or why the elements cannot be paired. None unless both sides hold numbers."""


@dataclass(frozen=True, slots=True)
class NodeValues:
    results: tuple[ComparedTensors, ...]
    notes: tuple[str, ...]
    """Sentences on how the values came about."""
    failures: tuple[str, ...]
    """Sentences on why a side has the node but no value."""
    inputs: str
    """What the graphs were run on: `the example`."""
