"""`apibelt trace` and `apibelt stats`. Every release must read data/audit-v1.jsonl as it is."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from apibelt.cli import command
from apibelt.reports.audit_log import Log, Record, Summary

STORED = Path(__file__).parents[1] / "data" / "audit-v1.jsonl"
LINES = STORED.read_bytes().splitlines(keepends=True)
TREE = """\
Conversation 30709061 2027-01-02T16:39:28.742+00:00
├─ 北京和上海今天天气怎么样？
│  ├─ 16:39:28 step 1: getWeather {"city":"北京"}
│  │  └─ ✓ HTTP 200, 145 ms
│  └─ 16:39:28 step 1: getWeather {"city":"上海"}
│     └─ ✓ HTTP 200, 43 ms
├─ And Beijing in kelvin?
│  ├─ 16:39:28 step 1: getWeather {"city":"北京","unit":"kelvin"}
│  │  └─ ✗ invalid: Nothing was sent: the arguments are not valid. - unit: must be one of \
["celsius","fahrenheit"], not "kelvin".
│  └─ 16:39:28 step 2: getWeather {"city":"北京"}
│     └─ ✓ HTTP 200, cache hit, 0 ms
└─ Delete order 1001.
   └─ 16:39:28 step 1: deleteOrder {"order_id":1001}
      └─ ✓ approved, HTTP 204, 11 ms

Conversation dd56d646 2027-01-02T16:39:28.824+00:00
└─ TSLA and AAPL?
   ├─ 16:39:28 step 1: getQuote {"symbol":"TSLA"}
   │  └─ ✓ HTTP 200, merged request, 5 ms
   └─ 16:39:28 step 1: getQuote {"symbol":"AAPL"}
      └─ ✓ HTTP 200, merged request, 5 ms

Conversation nightly job 2027-01-02T16:39:28.836+00:00
└─ 16:39:28 getWeather {"city":"Atlantis"}
   └─ ✗ HTTP 404, 5 ms: {"detail":"Unknown city.","known":["beijing","shanghai","shenzhen"\
,"london"]}

Conversation {"user":"ann"} 2027-01-02T16:39:28.837+00:00
└─ 16:39:28 deleteOrder {"order_id":1002}
   └─ ✗ refused: Nothing was sent: deleteOrder is a destructive operation, and this toolbo\
x has allow="read". Tell the user that it needs allow="all" or an approve= function.

Outside any conversation 2027-01-02T16:39:28.837+00:00
├─ 16:39:28 getWether (unreadable)
│  └─ ✗ invalid: The tool getWether does not exist. Did you mean getWeather or getQuote or\
 getQuotes?
└─ 16:39:28 deleteOrder {"order_id":1002}
   └─ ? no outcome on record: it may have run (the process died, or is still at it)

"""


@pytest.fixture
def run(tmp_path):
    def invoke(name, *logs, options=()):
        paths = [tmp_path / f"{number}.jsonl" for number in range(len(logs))]
        for path, data in zip(paths, logs, strict=True):
            path.write_bytes(data if isinstance(data, bytes) else b"".join(data))
        words = [name, *map(str, paths), *options]
        return CliRunner().invoke(command, words, catch_exceptions=False)

    return invoke


def line(**changes):
    return json.dumps(json.loads(LINES[0]) | changes).encode() + b"\n"


def figures(run, *logs):
    tools = json.loads(run("stats", *logs, options=["--json"]).stdout)["tools"]
    return {each.pop("tool"): each for each in tools}


def test_trace_draws_the_stored_log(run):
    assert run("trace", LINES).stdout == TREE


def test_stats_counts_the_stored_log(run):
    tools = figures(run, LINES)
    counts = ("calls", "errors", "invalid", "denied", "unfinished", "cache_hits", "joined")
    assert {name: [each[count] for count in counts] for name, each in tools.items()} == {
        "getWeather": [5, 2, 1, 0, 0, 1, 0],
        "deleteOrder": [2, 1, 0, 1, 1, 0, 0],
        "getQuote": [2, 0, 0, 0, 0, 0, 2],
        "getWether": [1, 1, 1, 0, 0, 0, 0],
    }
    table = run("stats", LINES)
    row = table.stdout.splitlines()[1].split("\t")
    assert (row[:4], row[-1]) == (["getWeather", "5", "2 (40%)", "1"], "unit (1)")
    assert "no outcome on record: 1" in table.stderr


def test_todays_records_have_the_stored_fields(load):
    records = []
    load(audit=records.append, allow="write").call("createNote")
    stored = {each["event"]: each for each in map(json.loads, LINES)}
    assert [stored[each["event"]].keys() <= each.keys() for each in records] == [True, True]


def test_latency_counts_only_calls_that_ran_and_list_items_count_as_one(run):
    ran = [line(duration_ms=ms) for ms in range(100, 0, -1)]
    wrong = line(decision="invalid", duration_ms=9999, wrong_arguments=["a[0].b", "a[12].b"])
    tool = figures(run, ran + [wrong] * 50)["getWeather"]
    assert (tool["median_ms"], tool["p95_ms"], tool["wrong_arguments"]) == (50, 95, {"a[].b": 50})


@pytest.mark.parametrize("name", ["trace", "stats"])
def test_damage_costs_only_the_damaged_lines(run, name):
    torn = LINES[0][: LINES[0].index("北".encode()) + 1]
    lines = [b"\xef\xbb\xbf", *LINES[:3], torn, b"\n\n[1]\n\0\0\0", *LINES[3:], torn]
    done = run(name, b"".join(lines).replace(b"\n", b"\r\n"))
    assert (done.exit_code, done.stdout) == (0, run(name, LINES).stdout)
    assert "Damaged lines skipped: 3." in done.stderr


@pytest.mark.parametrize("name", ["trace", "stats"])
def test_a_log_may_be_rotated_between_an_intent_and_its_call(run, name):
    after = 1 + next(number for number, each in enumerate(LINES) if b'"intent"' in each)
    assert run(name, LINES[:after], LINES[after:]).stdout == run(name, LINES).stdout


@pytest.mark.parametrize("name", ["trace", "stats"])
@pytest.mark.parametrize(
    ("data", "code", "message"),
    [
        (line() + line(version=2), 1, "format version 2"),
        (b'{"version": 3, "all": "different"}\n', 1, "Upgrade apibelt"),
        (b"openapi: 3.1.0\n", 1, "not an audit log"),
        (line().decode().encode("utf-16"), 1, "UTF-8"),
        (b"", 0, "no calls"),
        (LINES[0][:40], 0, "no calls"),
        (b'{"version": 1, "event": "reload"}\n' + line(event="new", more=1), 0, "no calls"),
    ],
)
def test_logs_without_calls_to_read(run, name, data, code, message):
    done = run(name, data)
    assert done.exit_code == code
    assert message in done.stderr


def test_any_context_is_grouped(run):
    contexts = [7, [1], {"b": 1, "a": 2}, {"a": 2, "b": 1, "question": ["?"]}, {}, None]
    contexts += [{"conversation": 0, "question": "Again", "turn": turn} for turn in (1, 1, 2)]
    log = [line(id=str(number), context=each) for number, each in enumerate(contexts)]
    assert run("trace", log).stdout.count("getWeather") == len(contexts)
    assert [
        (each["conversation"], [len(turn["calls"]) for turn in each["questions"]])
        for each in json.loads(run("trace", log, options=["--json"]).stdout)
    ] == [("7", [1]), ("[1]", [1]), ('{"a":2,"b":1}', [1, 1]), (None, [2]), ("0", [2, 1])]


def test_conversations_can_be_picked(run):
    trees = TREE.split("\n\n")
    resumed = [*LINES, line(id="late")]
    assert run("trace", resumed, options=["--last", "1"]).stdout.strip() == trees[-2]
    assert run("trace", LINES, options=["--conversation", "nightly job"]).stdout.strip() == trees[2]
    assert run("trace", LINES, options=["--conversation", "nope"]).exit_code == 1


@pytest.mark.parametrize("name", ["trace", "stats"])
def test_a_log_cannot_steer_the_terminal_or_forge_a_line(run, name):
    text = "[red]\x1b[2J\x9b\nforged"
    fields = dict.fromkeys(("tool", "context", "error", "time", "decision"), text)
    output = run(name, line(**fields, is_error=True, wrong_arguments=[text])).stdout
    assert "[red]\\u001b[2J\\u009b forged" in output
    assert not any(each in output for each in ("\x1b", "\x9b", "\nforged"))


@pytest.mark.parametrize("kind", [Summary, Record])
def test_a_log_is_streamed_with_progress(tmp_path, kind):
    path, sizes = tmp_path / "big.jsonl", []
    path.write_bytes(LINES[0] * 10_000)
    read_by_then = [sum(sizes) for _ in Log([path], sizes.append).read(kind)]
    assert read_by_then[0] == 0 < read_by_then[5000] < sum(sizes) == path.stat().st_size


SCRIPT = [
    line(id="s", tool="run_code", event="intent"),
    line(id="other", tool="other", parent=None),
    line(id="page", tool="listPage", parent="list"),
    line(id="list", tool="list", parent="s"),
    line(id="edit", tool="edit", parent="s", event="intent"),
    line(id="edit", tool="edit", parent="s"),
    line(id="s", tool="run_code"),
]


def outline(output):
    """Each call's tool and depth."""
    calls = (each.partition("16:39:28 step 1: ") for each in output.splitlines())
    return [(call.split()[0], len(indent) // 3 - 2) for indent, _, call in calls if call]


def test_inner_calls_are_drawn_under_their_parent(run):
    drawn = [("run_code", 0), ("list", 1), ("listPage", 2), ("edit", 1), ("other", 0)]
    assert outline(run("trace", SCRIPT).stdout) == drawn
    unfinished = run("trace", SCRIPT[:-1]).stdout
    assert (outline(unfinished), unfinished.count("no outcome on record")) == (drawn, 1)


def test_a_call_whose_parent_is_not_in_the_log_is_still_drawn(run):
    assert outline(run("trace", SCRIPT[2:3]).stdout) == [("listPage", 0)]


def test_inner_calls_count_once(run):
    counts = {name: (t["calls"], t["unfinished"]) for name, t in figures(run, SCRIPT).items()}
    assert counts == dict.fromkeys(["run_code", "other", "listPage", "list", "edit"], (1, 0))


MEASURED = """
import atexit, sys
from apibelt.cli import command
status = lambda: open("/proc/self/status").read()
atexit.register(lambda: print(status().partition("VmHWM:")[2].split()[0], file=sys.stderr))
command()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_the_memory_of_trace_does_not_grow_with_the_log(tmp_path, options):
    def peak_kb(calls):
        path = tmp_path / "log.jsonl"
        path.write_bytes(b"".join(line(id=str(n), arguments="x" * 10_000) for n in range(calls)))
        words = [sys.executable, "-c", MEASURED, "trace", path, *options]
        done = subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        return int(done.stderr)

    assert peak_kb(4000) < peak_kb(800) + 10_000
