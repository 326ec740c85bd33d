"""A journal opens wherever it was cut, and however an editor or a transfer has saved it again."""

import codecs
import json

import pytest

from graphscope import GraphscopeError, formats
from tests.formats.samples import FIXTURES, described

JOURNAL = FIXTURES / "journal-1.gscope"


@pytest.fixture
def opened(tmp_path):
    def opened(data):
        (tmp_path / "run.gscope").write_bytes(data)
        return formats.load(tmp_path / "run.gscope")

    return opened


def test_a_journal_opens_wherever_it_is_cut(opened):
    data = JOURNAL.read_bytes()
    lengths = range(data.index(b"\n") + 1, len(data), 97)
    counts = [len(opened(data[:length]).steps) for length in lengths]
    assert counts == sorted(counts)
    assert counts[0] == 0 < counts[-1]


def reformatted(data):
    """With spaces, and with the keys of each line in the other order."""
    lines = [dict(reversed(json.loads(line).items())) for line in data.splitlines()]
    return "".join(f"{json.dumps(line)}\n" for line in lines).encode()


@pytest.mark.parametrize(
    "saved_again",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n"),
        bytes.rstrip,
        reformatted,
    ],
)
def test_a_journal_that_was_saved_again_is_the_same(saved_again, opened):
    assert described(opened(saved_again(JOURNAL.read_bytes()))) == described(formats.load(JOURNAL))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"steps"', b'"stops"', "a line of its journal has the wrong form"),
        (b'{"recording"', b'{recording"', "line 2 of its journal is not JSON"),
        (b'"version":1', b'"version":2', "upgrade graphscope-fx"),
    ],
)
def test_a_damaged_or_newer_journal_is_refused(old, new, words, opened):
    with pytest.raises(GraphscopeError, match=words):
        opened(JOURNAL.read_bytes().replace(old, new))
