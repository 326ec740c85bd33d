import functools

import pytest

import graphscope as gs
from tests.cases import questions


@pytest.fixture(scope="session")
def asked():
    """Records a case of tests/cases/questions.py once; gives its trace and what it returned."""

    @functools.cache
    def record(name, *args, **options):
        with gs.record(**options) as trace:
            case = getattr(questions, name)(*args)
        return trace, case

    return record
