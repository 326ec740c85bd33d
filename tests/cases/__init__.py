"""Real lowerings with known answers, shared by the tests and the benchmarks."""

from importlib.metadata import version

_MENDED_IN_1_6 = {
    "dtype_drift", "frozen_randomness", "mutated_buffer_tagged", "not_delegated", "pass_raises",
    "qualcomm_lift_faulty", "quant_mismatch",
}  # fmt: skip
RELEASE = tuple(int(part) for part in version("executorch").split(".")[:2])

MENDED = _MENDED_IN_1_6 if RELEASE >= (1, 6) else set()
"""The faulty cases that are healthy with the installed ExecuTorch."""
