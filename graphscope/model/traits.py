"""What a step is for. A hook, a Backend record or `gs.step` declares it; rules never guess it."""

TRACES = "traces"
"""torch traced the graph anew, and so has just inferred every type in it."""
EXPORTS = "exports"
"""The types of the graph's inputs come from the examples that the step was given."""
UNLIFTS = "unlifts"
"""It turns lifted constants back into attributes, and changes nothing else."""
REWRITES_PATTERNS = "rewrites_patterns"
"""It copies in a replacement, with the types of that replacement's own example inputs."""
NARROWS_TYPES = "narrows_types"
"""It, or a step inside it, is meant to turn 64-bit inputs and outputs into 32-bit ones."""
KEEPS_STATE = "keeps_state"
"""It hands mutated buffers to a backend that keeps them between runs."""
QUANTIZES_IO = "quantizes_io"
"""It moves the quantization of an input or an output out of the graph."""

ALL = (TRACES, EXPORTS, UNLIFTS, REWRITES_PATTERNS, NARROWS_TYPES, KEEPS_STATE, QUANTIZES_IO)
