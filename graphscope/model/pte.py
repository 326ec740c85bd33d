"""What an ExecuTorch program's file holds, tied to the nodes that it was made from."""

from dataclasses import dataclass

from graphscope.model.metric import Sizes

WEIGHT, DELEGATE, PROGRAM, PADDING = "weight", "delegate", "program", "padding"
"""The kinds of a Part."""
KERNEL, MOVE, JUMP, FREE = "kernel", "move", "jump", "free"
"""With DELEGATE, the kinds of an Instruction."""
TIME, RUN_TIME = "time", "run time"
"""The names of the Metrics for each op and, on a method's output node, for the whole method."""
HOST, ETDUMP = "host", "etdump"
"""Their origins."""


@dataclass(frozen=True, slots=True)
class Part:
    """Some bytes of a `.pte` or of one of its `.ptd` files."""

    kind: str
    bytes: int
    name: str
    """What the file calls it: a key, a backend's id or a number."""
    file: str = ""
    """The `.ptd` that it is in; empty for the `.pte`."""
    nodes: tuple[str, ...] = ()
    """The constants that it holds, the op for which a backend made it, or a delegate's calls."""
    delegates: tuple[str, ...] = ()
    """The paths of the delegates' graphs that it belongs to."""
    copy_of: int | None = None
    """An earlier weight with the same bytes."""


@dataclass(frozen=True, slots=True)
class Instruction:
    kind: str
    path: str
    """The node that it was emitted for."""
    operator: str = ""
    """Of a kernel: `aten::add.out`."""
    scratch: int | None = None
    """Of a delegate: the bytes that it needs beside the arenas while it runs. None is unknown."""
    state: int = 0
    """Of a delegate's first call: the bytes beside the arenas that it keeps from run to run."""


@dataclass(frozen=True, slots=True)
class PlannedTensor:
    """A tensor's place in an arena. Its views are the same tensor."""

    path: str
    offset: int
    bytes: int
    first: int
    last: int
    """It is live at the instructions from `first` to `last`, both included."""


@dataclass(frozen=True, slots=True)
class Arena:
    id: int
    """ExecuTorch's `mem_id`, from 1."""
    bytes: int
    tensors: tuple[PlannedTensor, ...] = ()


@dataclass(frozen=True, slots=True)
class KernelNeed:
    """An operator for which a method needs a kernel."""

    operator: str
    library: str | None
    """None if no known one has it."""
    dtypes: tuple[str, ...] = ()
    """Of the tensors that its calls read and write."""


@dataclass(frozen=True, slots=True)
class Input:
    """What a method demands of one of its inputs."""

    path: str
    dtype: str
    """Of a tensor. For anything else its Python type: `int`, `str`."""
    shape: tuple[int, ...] | None = None
    """None unless it is a tensor. Of a dynamic one, the upper bounds."""
    dim_order: tuple[int, ...] = ()
    dynamic: bool = False
    value: str = ""
    """The one value that a number or a bool may have, as printed."""


@dataclass(frozen=True, slots=True)
class Plan:
    """How one method runs."""

    method: str
    output: str
    """The path of its output node."""
    instructions: tuple[Instruction, ...] = ()
    arenas: tuple[Arena, ...] = ()
    input_sizes: Sizes | None = None
    """None unless the file fixes them all."""
    kernels: tuple[KernelNeed, ...] | None = None
    inputs: tuple[Input, ...] | None = None
    """The two are None in a trace that was saved without them."""


@dataclass(frozen=True, slots=True)
class Pte:
    step: int
    """All paths are in this step's `after`."""
    parts: tuple[Part, ...] = ()
    """Those of a file add up to its length."""
    plans: tuple[Plan, ...] = ()
    missing: tuple[str, ...] = ()
    """The keys of the weights that belong in a `.ptd` which was not found. They have no part."""
    executorch: str = ""
    """The version by which the kernels' libraries were found. Empty if none was installed."""
    own_kernels: tuple[str, ...] = ()
    """The operators of no known library that the recording's process had a kernel for."""
