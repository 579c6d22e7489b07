"""Selections that a model writes by habit give what it meant, or say why not."""

import csv
import io

import pytest

from apibelt.converters.responses.csv import to_csv
from apibelt.converters.responses.select import select
from apibelt.core.errors import Refusal

FILES = [
    {"id": 1, "name": "A.txt", "day": "2026-01-05", "size": 5, "by": {"login": "ann"}},
    {"id": 2, "name": "b.log", "day": "2026-01-09", "size": 7, "by": None},
    {"id": 3, "name": "c.txt", "day": "2026-02-01", "size": 9, "by": {"login": "ann"}},
]
COLUMNS = {"ids": ["a", "b"], "about": [{"team": "x"}, {"team": "y"}], "include": ["about"]}
LOG = "INFO up\nERROR disk\nINFO down"


@pytest.mark.parametrize(
    ("data", "expression", "expected"),
    [
        (FILES, "max_by(@, &by.login).by", {"login": "ann"}),
        (FILES, "count_by([].by.login)", {"ann": 2, "null": 1}),
        (FILES, "count_by([?size>5].by.login)", {"ann": 1, "null": 1}),
        (FILES, "count_by([].day[:7])", {"2026-01": 2, "2026-02": 1}),
        (FILES, "[?day[:7]=='2026-02'].id", [3]),
        (FILES, "count_by([].split(name, '.')[-1])", {"txt": 2, "log": 1}),
        (FILES, "[?starts_with(lower(name), 'a')].id", [1]),
        (FILES, "[?contains(lower(by.login), 'a')].id", [1, 3]),
        (FILES, "group_by(@, &day[:7]).*.sum([].size)", [12, 9]),
        (COLUMNS, "zip(ids, about)[?[1].team=='y'][0]", ["b"]),
        (LOG, r"split(@, '\n')[?contains(@, 'ERROR')]", ["ERROR disk"]),
        ({"log": LOG}, "split(log, '\n')[-1]", "INFO down"),
        ({"log": LOG}, r'split(log, "\n")[-1]', "INFO down"),
        ([{"id": 1}, {"id": "1"}], "[?id=='1']", [{"id": "1"}]),
    ],
)
def test_what_a_model_writes_by_habit_works(data, expression, expected):
    assert select(data, expression, 1000) == (expected, {})


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("length([?id=='2'])", "'2' is text, but the data has a number"),
        ("length([?name==5])", "5 is a number, but the data has text"),
        ("length([?by=='ann'])", "'ann' is text, but the data has an object"),
        ("length([?[name]=='b.log'])", "'b.log' is text, but the data has a list"),
        ("length([?contains([by], 'ann')])", "'ann' is text, but the data has an object"),
        ("length([?name=='a.txt'])", "the data writes a.txt as A.txt"),
    ],
)
def test_a_comparison_that_can_never_hold_says_so(expression, said):
    found, notes = select(FILES, expression, 1000)
    assert (found, notes["select_problem"]) == (0, said)


@pytest.mark.parametrize(
    ("data", "expression", "said"),
    [(FILES, "distinct(@)", "no function distinct.* unique "), (LOG, "length(@)", r"split\(@")],
)
def test_a_refusal_names_what_to_write_instead(data, expression, said):
    with pytest.raises(Refusal, match=said):
        select(data, expression, 1000)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (COLUMNS, [["ids", "about.team"], ["a", "x"], ["b", "y"]]),
        ({"hourly": {"time": [1, 2], "rain": [0, 5]}}, [["time", "rain"], ["1", "0"], ["2", "5"]]),
        ({"users": [{"id": 1}], "teams": [{"id": 9}]}, [["id"], ["1"]]),
        ({"items": [{"id": 1}], "warnings": ["Slow."]}, [["id"], ["1"]]),
        (dict.fromkeys("abcdefghijk") | {"content": [{"id": 1}]}, [["id"], ["1"]]),
    ],
)
def test_a_csv_file_has_the_rows_however_the_api_lays_them_out(data, expected):
    assert list(csv.reader(io.StringIO(to_csv(data)[0].decode()))) == expected
