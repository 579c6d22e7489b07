import random
from decimal import Decimal

import pytest

from apibelt.core import json


@pytest.mark.parametrize("text", ["1.5", "10.50", "0.0", "0.1", "1e3", "0.30000000000000004"])
def test_a_number_that_a_float_holds_is_a_float(text):
    assert type(json.decode_exact(text)) is float


@pytest.mark.parametrize("text", ["99999999999999.99", "1.123456789012345678", "1E+400", "1E-400"])
def test_any_other_number_keeps_its_digits(text):
    value = json.decode_exact(f"[{text}]")
    assert value == [Decimal(text)]
    assert json.dumps(json.copy(json.well_formed(value))) == f"[{text}]"
    assert json.scalar_text(value[0]) == text


def test_no_number_changes_its_value_on_the_way_through():
    rng = random.Random(1)
    for _ in range(3000):
        whole, fraction = (rng.randrange(10 ** rng.randint(1, 12)) for _ in range(2))
        text = f"{whole}.{fraction}" + rng.choice(["", f"e{rng.randint(-330, 330)}"])
        assert Decimal(json.dumps(json.decode_exact(text))) == Decimal(text)


def test_an_absurd_exponent_is_not_json():
    with pytest.raises(json.NOT_JSON):
        json.decode_exact("1e" + "9" * 30)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('```json\n{"a": [1, 2,],}\n```', {"a": [1, 2]}),
        ("""{'a': True, 'b': None, 'c': 'it\\'s "x"'}""", {"a": True, "b": None, "c": 'it\'s "x"'}),
        ('{"a": "None, ] it\'s",}', {"a": "None, ] it's"}),
        ('{"a": "two\nlines"}', {"a": "two\nlines"}),
    ],
)
def test_repair(text, value):
    assert json.decode(json.repair(text)) == value


@pytest.mark.parametrize("text", ['{"a": 1,', '{"a": "x', "{'a': 'x", "'x\\'", '```json\n{"a": 1'])
def test_repair_closes_nothing(text):
    with pytest.raises(json.NOT_JSON):
        json.decode(json.repair(text))
