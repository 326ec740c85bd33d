"""How many seconds one op may take. A whole `while_loop` counts as one op."""

FIRST_RUN = 60.0
SPARE = 20.0
SLOWDOWN = 20
IN_COMPANY = 1.0
"""For a graph that shares its job with others. It runs again alone if that is too short."""
_SPARE_AFTER_TIMEOUT = 1.0


def after_run(slowest_op: float | None) -> float:
    """`slowest_op` is that of an earlier form of the graph, or None if none has run."""
    if slowest_op is None:
        return FIRST_RUN
    return SPARE + SLOWDOWN * slowest_op


def after_timeout(slowest_op: float | None) -> float:
    """A loop that was endless is likely to be so in each of the hundreds of graphs to come."""
    if slowest_op is None:
        return _SPARE_AFTER_TIMEOUT
    return _SPARE_AFTER_TIMEOUT + 2 * slowest_op
