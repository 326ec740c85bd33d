"""Delta debugging on plain lists."""

import pytest

from graphscope.experiments.shrink.minimize import minimized


@pytest.mark.parametrize("needed", [{0}, {3, 4}, {1, 18}, {5, 6, 7, 19}])
def test_the_search_ends_on_just_what_is_needed(needed):
    assert minimized(list(range(20)), needed.issubset) == sorted(needed)


def test_an_item_goes_once_the_item_that_needed_it_has_gone():
    def holds(items):
        return "fault" in items and ("reader" not in items or "source" in items)

    assert minimized(["source", "fault", "reader"], holds) == ["fault"]
