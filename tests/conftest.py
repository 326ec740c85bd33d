"""What every test shares: seeded properties, the recorded cases, and the watch for gaps."""

import functools

import pytest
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
