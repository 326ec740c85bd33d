"""A pytest plugin by which no test ends with a gap that it did not expect.

graphscope turns its own errors into gaps, so a test of something else would pass over them. The
plugin looks at the recordings and rule results that a test makes anyway, and starts no analysis.
"""

import pytest

from graphscope.analysis import rules
from graphscope.model import Recording

_seen = pytest.StashKey[list[str]]()


def pytest_configure(config):
    config.addinivalue_line("markers", "gaps: expects a gap, a failed rule or a failed instrument")
    seen = config.stash[_seen] = []
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    initialize, apply_rules = Recording.__init__, rules.apply_rules

    def initialize_and_look(recording, *args, **kwargs):
        initialize(recording, *args, **kwargs)
        seen.extend(_recorded_gaps(recording))

    def apply_rules_and_look(timeline):
        results = apply_rules(timeline)
        seen.extend(results.gaps)
        return results

    patch.setattr(Recording, "__init__", initialize_and_look)
    patch.setattr(rules, "apply_rules", apply_rules_and_look)


def _recorded_gaps(recording):
    """Those of what graphscope recorded, in this process or in another that saved it.

    The gaps of a `.pte` or an ETRecord only say what such a file cannot hold.
    """
    if "graphscope" not in recording.versions:
        return []
    gaps = [*recording.gaps, *recording.internal_errors]
    for step in recording.steps:
        gaps += step.gaps
    if recording.summary:
        gaps += recording.summary.gaps
    return gaps


@pytest.fixture(autouse=True)
def _no_unexpected_gap(request):
    """A gap from a shared fixture counts for the test that set the fixture up."""
    yield
    seen = request.config.stash[_seen]
    gaps = list(dict.fromkeys(seen))
    seen.clear()
    if gaps and not request.node.get_closest_marker("gaps"):
        listing = "\n".join(gaps)
        pytest.fail(f"unexpected gaps (see `@pytest.mark.gaps`):\n{listing}", pytrace=False)


def pytest_collection_finish(session):
    """Samples that a test module builds as it is imported belong to no test."""
    session.config.stash[_seen].clear()
