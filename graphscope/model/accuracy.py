"""How far quantization moved a model's values from those of the float model, in decibels."""

from dataclasses import dataclass

SQNR = "sqnr"
"""The name of the Metric that has every op's accumulated SQNR."""


@dataclass(frozen=True, slots=True)
class Layer:
    """An op that reads quantized values, with what follows it until its result is quantized."""

    nodes: tuple[str, ...]
    """The op comes first."""
    sqnr: float
    """Of what it hands on, with every layer quantized."""
    own_sqnr: float
    """The same, with it alone quantized and float inputs."""
    cause: str | None = None
    alone: float | None = None
    """Of the model's output, with it alone quantized. None if that was not tried."""
    without: float | None = None
    """Of the model's output, with it and every layer of a lower `alone` left in float."""
    group: int | None = None
    """Equal for costly layers that round one tensor, so that only all of them in float help."""


@dataclass(frozen=True, slots=True)
class Accuracy:
    step: int
    """All paths are in this step's `after`."""
    sqnr: float | None = None
    """Of the model's worst output. None if nothing could be measured."""
    layers: tuple[Layer, ...] = ()
    """In running order."""
    why_not: str = ""
    inputs: str = ""
    """What it was measured on, in graphscope's own words: `3 calibration batches`."""
    ranked_on: int | None = None
    """On how many of the worst batches `alone` was measured. None for all."""
