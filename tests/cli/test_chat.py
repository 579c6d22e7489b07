"""`apibelt chat`, and `apibelt demo` with a model."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading

import pytest
from click.testing import CliRunner

from apibelt.cli import command
from apibelt.demo import serve
from tests.support.fake_model import FakeModel, calling, history_of
from tests.support.servers import Reply

DELETE = calling(("deleteOrder", {"order_id": 1001}))


@pytest.fixture
def fake(monkeypatch):
    with FakeModel() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "the-models-key")
        monkeypatch.delenv("APIBELT_MODEL", raising=False)
        yield running


@pytest.fixture
def arrived():
    return []


@pytest.fixture
def words(fake, arrived):
    with serve(arrived.append) as url:
        yield ["chat", url, "--model", "m"]


def run(*words, typed=None):
    return CliRunner().invoke(command, words, input=typed, catch_exceptions=False)


@pytest.mark.parametrize("endpoint", ["chat", "responses"])
def test_one_question_puts_the_answer_on_stdout_and_calls_on_stderr(words, fake, endpoint):
    done = run(*words, "Weather?", "--endpoint", endpoint, "--instructions", "Be brief.")
    assert (done.exit_code, done.stdout.count("\n")) == (0, 1)
    assert done.stdout.startswith('The tool said: {"city":"London"')
    assert done.stderr.startswith('  → getWeather {"city": "London"}\n  ✓ getWeather: {"city"')
    assert history_of(fake.requests[0])[0] == {"role": "system", "content": "Be brief."}
    assert fake.last.headers["authorization"] == "Bearer the-models-key"


def test_lines_from_a_pipe_are_one_conversation_that_trace_shows(words, tmp_path):
    log = str(tmp_path / "audit.jsonl")
    assert run(*words, "--audit", log, typed="\ufeffOne?\r\n\nTwo?\n").exit_code == 0
    (conversation,) = json.loads(run("trace", log, "--json").stdout)
    assert [each["question"] for each in conversation["questions"]] == ["One?", "Two?"]


def test_a_pipe_cannot_approve(words, fake, arrived):
    fake.turns = [DELETE, "No."]
    assert "✗ deleteOrder: Nothing was sent" in run(*words, typed="Delete it.\ny\n").stderr
    assert arrived == ["GET /openapi.yaml"]


def test_json_and_model_options(words, fake):
    options = ["--model-option=top_k=3", "--model-option=tool_choice=required"]
    answer = json.loads(run(*words, "Weather?", "--json", *options).stdout)
    assert (answer["stop"], answer["calls"][0]["status"]) == ("done", 200)
    sent = [(each["top_k"], each["tool_choice"]) for each in fake.requests]
    assert sent == [(3, "required"), (3, "auto")]


def test_a_model_cannot_steer_the_terminal(words, fake):
    fake.turns = [calling(("\x1b[2Jx", {"\x9b": "\x1b]0;x\x07"})), "[bold]\x1b[31mred\r"]
    done = CliRunner().invoke(command, [*words, "Hi"])
    assert done.stdout == "[bold]\\u001b[31mred\\u000d\n"
    assert not set(done.stderr) & set("\x1b\x9b\x07")


@pytest.mark.parametrize(
    ("turn", "more", "message"),
    [
        (DELETE, ["--max-steps", "2"], "step limit"),
        (Reply({"error": {"message": "no such model"}}, 404), [], "no such model"),
        ("Hi", ["--model-url", "localhost:8080"], "must start with http"),
        ("Hi", ["--model-option", "hot"], "NAME=VALUE"),
    ],
)
def test_failures_exit_non_zero(words, fake, turn, more, message):
    fake.turns = [turn]
    done = run(*words, "Hi", *more)
    assert done.exit_code != 0
    assert message in done.stderr


def test_demo_uses_a_model_only_when_one_is_named(fake):
    assert "the calls below are scripted" in run("demo").stdout
    assert fake.seen == []
    output = run("demo", "--model", "m").stdout
    assert "scripted" not in output
    assert output.count('The tool said: {"city":"London"') == 4


class Terminal:
    def __init__(self, words):
        self._ours, theirs = pytest.importorskip("pty").openpty()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "apibelt", *words], stdin=theirs, stdout=theirs, stderr=theirs
        )
        os.close(theirs)
        self._unread = b""

    def wait_for(self, text):
        while text.encode() not in self._unread:
            self._unread += os.read(self._ours, 4096)
        self._unread = self._unread.partition(text.encode())[2]

    def type(self, line, after="> "):
        self.wait_for(after)
        os.write(self._ours, f"{line}\n".encode())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)


@pytest.fixture
def terminal(words):
    opened = Terminal(words)
    yield opened
    opened.close()


def test_at_a_terminal_writes_wait_for_a_yes(terminal, fake, arrived):
    fake.turns = [DELETE, "Kept.", Reply("", 400), DELETE, "Gone."]
    terminal.type("Delete it.")
    terminal.type("n", after="Run it? [y/N]")
    terminal.wait_for("Kept.")
    assert arrived[1:] == []
    terminal.type("/new")
    terminal.type("This one fails.")
    terminal.wait_for("failed: Error code: 400")
    terminal.type("Really.")
    terminal.type("y", after="Run it? [y/N]")
    terminal.type("/exit", after="Gone.")
    assert (terminal.process.wait(), arrived[1:]) == (0, ["DELETE /v1/orders/1001"])
    assert fake.requests[-1]["messages"][0]["content"] == "Really."


def test_ctrl_c_stops_the_question_but_not_the_chat(terminal, fake, arrived):
    def keep_waiting(request):
        terminal.process.send_signal(signal.SIGINT)
        released.wait(60)
        return "Too late."

    released = threading.Event()
    fake.turns = [keep_waiting, DELETE, "Still here."]
    terminal.type("Think.")
    terminal.wait_for("Stopped.")
    released.set()
    terminal.type("Delete it.")
    terminal.type("\x04", after="Run it? [y/N]")  # Ctrl-D, which ends a prompt as Ctrl-C does
    terminal.wait_for("Stopped.")
    terminal.type("Hello?")
    terminal.wait_for("Still here.")
    assert arrived[1:] == []


def test_text_or_a_key_that_cannot_be_sent_is_a_short_error(words, monkeypatch):
    assert (
        "not valid UTF-8"
        in run(*words, "北京".encode("gbk").decode(errors="surrogateescape")).stderr
    )
    monkeypatch.setenv("OPENAI_API_KEY", "sk-abc…")
    assert "OPENAI_API_KEY has a character" in run(*words, "Weather?").stderr


def test_a_person_can_say_yes_to_a_tool_for_the_rest_of_one_script(words, fake, arrived):
    def deleting(*numbers):
        code = f'for n in {numbers}:\n    await call("deleteOrder", {{"order_id": n}})'
        return calling(("run_code", {"code": code}))

    fake.turns = [deleting(1001, 1002), deleting(1003, 1001), "Finished."]
    with contextlib.closing(Terminal([*words, "--code"])) as terminal:
        terminal.type("Delete them.")
        terminal.type("a", after="[y/a/N]")
        terminal.wait_for("/orders/1003")
        terminal.type("n", after="[y/a/N]")
        terminal.wait_for("Finished.")
    assert arrived[1:] == ["DELETE /v1/orders/1001", "DELETE /v1/orders/1002"]
