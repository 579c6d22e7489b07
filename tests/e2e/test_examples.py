import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fake_model import FakeModel

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *arguments, typed="", **variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
    return subprocess.check_output(
        [sys.executable, EXAMPLES / name, *arguments],
        input=typed,
        encoding="utf-8",
        env=kept | {"PYTHONUTF8": "1"} | variables,
    )


def test_weather_makes_two_calls_in_one_step():
    output = run("weather.py")
    assert output.startswith("The model is scripted.")
    assert output.count("step 1: getWeather -> HTTP 200") == 2
    assert "小雨" in output


def test_quotes_makes_one_request_for_two_aliased_calls():
    output = run("quotes.py")
    requests = [line for line in output.splitlines() if "/v1/" in line]
    assert requests == ["the API got GET /v1/quotes?symbols=TSLA,AAPL"]
    assert "251.3" in output
    assert "228.6" in output


@pytest.mark.parametrize(
    ("typed", "left"), [("y\n", "[1002]"), ("n\n", "[1001,1002]"), ("", "[1001,1002]")]
)
def test_an_order_is_deleted_only_after_a_yes(typed, left):
    assert run("orders.py", typed=typed).endswith(f"Open orders: {left}\n")


def test_a_named_model_is_used():
    with FakeModel() as fake:
        output = run("weather.py", "--model", "real", OPENAI_BASE_URL=fake.base_url)
    assert [each["model"] for each in fake.requests] == ["real", "real"]
    assert "drizzle" in output
    assert "scripted" not in output
