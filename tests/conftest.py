"""What every test shares: seeded properties, the recorded cases, and the watch for gaps."""

import functools
import gc

import pytest
from _pytest import runner
from hypothesis import HealthCheck, settings

import graphscope as gs

pytest_plugins = ["pytester", "tests.gaps"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A shared case is a whole lowering, which takes seconds in each process."""
    for item in items:
        if "recorded" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """By now torch is imported. Each full collection would spend half a second on its objects."""
    gc.collect()
    gc.freeze()
    # At Python's own threshold, a tenth of the suite's time goes to collecting.
    gc.set_threshold(50_000)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """Runs a test as pytest does, but from a very large frame.

    CPython maps and unmaps a chunk of stack whenever the depth of calls crosses a border, which
    costs a lowering a twentieth of its time. This frame's chunk has room for all calls.
    """
    return runner.pytest_runtest_protocol(item, nextitem)


pytest_runtest_protocol.__code__ = pytest_runtest_protocol.__code__.replace(co_stacksize=1 << 16)


@pytest.fixture(scope="module", autouse=True)
def _survivors_frozen():
    """What outlives a file's tests is an import or a recorded case, and stays to the end."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def recorded():
    """Records a shared case once for each process; gives its trace and its result or exception."""
    from tests.cases import faults, lowerings

    @functools.cache
    def record(name):
        case = {**lowerings.CASES, **faults.CASES}[name]
        try:
            with gs.record() as trace:
                outcome = case()
        except Exception as error:  # noqa: BLE001 - the faulty cases raise
            outcome = error
        return trace, outcome

    return record


@pytest.fixture(scope="session")
def saved(recorded):
    """Gives the trace of a shared case."""
    return lambda name: recorded(name)[0]
