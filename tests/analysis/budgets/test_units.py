"""A budget is read as a user writes it, and as the cards print it."""

import pytest

import graphscope as gs
from graphscope.analysis.budgets.units import COUNT, DECIBELS, SIZE


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("2MB", 2_000_000),
        ("256kB", 256_000),
        ("256kb", 256_000),
        ("256KB", 256_000),
        ("256KiB", 262_144),
        ("1.5MiB", 1_572_864),
        ("1gib", 1_073_741_824),
        ("300000", 300_000),
        ("300_000", 300_000),
        ("1,048,608 B", 1_048_608),
        ("140.2 kB", 140_200),
        ("8.2MB", 8_200_000),
        (".5GB", 500_000_000),
        ("2e6", 2_000_000),
        ("0", 0),
    ],
)
def test_a_size_is_a_whole_number_of_bytes(text, size):
    assert SIZE.parse(text) == size


@pytest.mark.parametrize(
    "text", ["", "MB", "-1", "-2MB", "nan", "inf", "1,5MB", "2M", "2TB", "2MB2", ".", "9" * 400]
)
def test_what_is_no_size_is_refused_with_an_example(text):
    with pytest.raises(gs.GraphscopeError, match=r"is no size: .* such as 256kB"):
        SIZE.parse(text)


def test_a_count_and_an_sqnr():
    assert [COUNT.parse(text) for text in ("0", "3", "1,024")] == [0, 3, 1024]
    assert [DECIBELS.parse(text) for text in ("20", "17.5 dB", "-3db", "0")] == [20, 17.5, -3, 0]


@pytest.mark.parametrize(
    ("unit", "text"),
    [(COUNT, "-1"), (COUNT, "2.5"), (COUNT, "few"), (DECIBELS, "nan"), (DECIBELS, "-inf")],
)
def test_what_is_no_count_or_no_sqnr_is_refused(unit, text):
    with pytest.raises(gs.GraphscopeError, match="is no"):
        unit.parse(text)


@pytest.mark.parametrize(
    ("limit", "written"), [(36.53, "36.52 dB"), (36.5, "36.52 dB"), (36.519, "36.5187 dB")]
)
def test_an_sqnr_has_the_fewest_digits_that_tell_it_from_a_limit(limit, written):
    assert DECIBELS.write_beside(36.518689, limit) == written
