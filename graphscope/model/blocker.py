"""Why `torch.export` refused a model, and what `verify` learnt by exporting it again."""

from dataclasses import dataclass

from graphscope.model.node import Source

VALUE, DATA_SIZE, CONTENTS = "value", "data size", "contents"
"""A line needs a number from a tensor, a size that depends on data, or a tensor's memory."""
FIXED, NARROWED, SMALL_EXAMPLE = "fixed", "narrowed", "small example"
"""A dynamic size is left with one value or with a part of its range, or its example is 0 or 1."""
OUTSIDE_RANGE = "outside range"
"""The example has a size that its own Dim does not allow."""
NO_FAKE_KERNEL, RAISED = "no fake kernel", "raised"
"""An op cannot say what shape it returns, or anything else went wrong."""


@dataclass(frozen=True, slots=True)
class ModelLine:
    """A line of the model that has a part in a blocker."""

    source: Source | None = None
    module: str = ""
    """The innermost module that was running; empty for the root, and if it is unknown."""
    node: str | None = None
    """The node in the step's `after` that the line added, if any."""
    operator: str = ""
    """That node's: `aten.nonzero`."""


@dataclass(frozen=True, slots=True)
class DynamicSize:
    """One size of an input, as `dynamic_shapes` declares it."""

    input: str
    dimension: int
    name: str
    """Its Dim's, or else `x.shape[0]`."""
    example: int
    least: int = 0
    most: int | None = None
    node: str | None = None
    """The input in the step's `after`."""


@dataclass(frozen=True, slots=True)
class Blocker:
    kind: str
    """One of the nine above. A reader takes a kind that it does not know for `raised`."""
    needed: ModelLine = ModelLine()
    """The line that asked for what export cannot know, or that fixed or narrowed a size."""
    made: tuple[ModelLine, ...] = ()
    """The line that computed the value, and then those that it took its data from."""
    question: str = ""
    """What the line asked, in the names of its own variables: `count > 4`."""
    size: DynamicSize | None = None
    demand: str = ""
    """What the line demands of that size, in the names of the Dims: `length <= 16`."""
    equal_sizes: tuple[DynamicSize, ...] = ()
    """Of other inputs: the size that it must equal, or if it is fixed the static ones that do."""


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to the model or to the call of `export`."""

    kind: str
    """One of the four below."""
    code: str = ""
    before: Source | None = None
    """For a check, the statement that it goes before."""
    ground: str = ""
    """For a check, why it rules out no valid input. For shapes, whether sizes were made equal."""


CHECK, SHAPES, EXAMPLE, FAKE_KERNEL = "check", "shapes", "example", "fake kernel"
BY_RANGE, BY_REFUSAL, EQUAL_SIZES = "range", "refusal", "equal sizes"
"""The value cannot fail a check, or the model raises if it does. Inputs now share a Dim."""


@dataclass(frozen=True, slots=True)
class Retry:
    """What came of exporting a refused model again, under `verify`."""

    step: int
    behind: tuple[Blocker, ...] = ()
    """The blockers that the first one hid. They have no nodes."""
    unseen: str = ""
    """Why there may be more of those, if the search did not reach the model's end."""
    eager_error: str = ""
    """The type of the exception, if the eager model raises on the example too."""
    fix: tuple[Edit, ...] = ()
    """With all of these the model exported, and agreed with eager on other inputs."""
    agreed: int = 0
    """On how many inputs."""
    no_fix: str = ""
    """What was tried in vain, or why nothing could be."""
