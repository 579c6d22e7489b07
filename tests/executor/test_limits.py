"""Concurrency and rate limits under overload and cancellation."""

import pytest

import apibelt
from apibelt.core.rules import Rate


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1/500ms", 0.5), ("1/ms", 0.001), ("1/2m", 120), ("1 / 2 mins", 120), ("1/.5s", 0.5)],
)
def test_the_units_of_a_rate(text, seconds):
    assert Rate.parse(text) == Rate(1, seconds)


@pytest.mark.parametrize("text", ["1/0s", "1/.s", "0/s", "1/us", "1/", "1/month"])
def test_a_rate_that_means_nothing_is_refused(text):
    with pytest.raises(apibelt.Error, match="should look like"):
        Rate.parse(text)
