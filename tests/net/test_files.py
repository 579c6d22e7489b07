"""Large bodies move between the disk and the wire without being held in memory."""

import gzip
import hashlib
import itertools
import threading
import time
import tracemalloc

import httpx
import httpx2
import pytest

from apibelt.auth.signers import send_with_auth
from apibelt.net import body
from apibelt.net.client import Http
from apibelt.net.models import Failure, Request, Upload
from tests.support.servers import Raw, Reply

LARGE = bytes(range(256)) * 40_000


@pytest.fixture(params=[None, httpx2.Client, httpx2.AsyncClient, httpx.Client])
async def send(request):
    http = Http(request.param and request.param())
    yield lambda outgoing: http.send(outgoing, time.monotonic() + 60)
    await http.aclose()


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "large.bin").write_bytes(LARGE)
    return path


async def test_an_upload_has_a_length_and_is_sent_again_after_a_307(send, server, file):
    server.answer_in_turn(Reply("", 307, {"Location": "/b"}), {})
    await send(Request("PUT", server.url, body=Upload([b"<", file, b"", b">"])))
    assert [seen.body == b"<" + LARGE + b">" for seen in server.seen] == [True, True]
    assert server.last.headers["transfer-encoding"] is None


@pytest.mark.parametrize("change", [lambda file: file.write_bytes(b"x"), lambda f: f.unlink()])
async def test_a_file_that_changed_since_it_was_named_is_not_sent(send, server, file, change):
    upload = Upload([file])
    change(file)
    with pytest.raises(Failure, match=r"large\.bin could not be read") as raised:
        await send(Request("PUT", server.url, body=upload))
    assert not raised.value.may_have_arrived
    assert not any(seen.body for seen in server.seen)


async def test_a_signer_sees_an_upload_and_a_basic_login_leaves_it_alone(send, server, file):
    def sign(request):
        request.headers["Digest"] = hashlib.sha256(request.content).hexdigest()
        return request

    for auth in (httpx2.BasicAuth("a", "b"), sign):
        await send_with_auth(auth, Request("PUT", server.url, body=Upload([file])), send)
    assert [seen.body == LARGE for seen in server.seen] == [True, True]
    assert server.last.headers["digest"] == hashlib.sha256(LARGE).hexdigest()


@pytest.mark.parametrize("level", [None, 0, 6])
async def test_a_large_response_is_saved_decompressed(send, server, other_server, tmp_path, level):
    server.answer = Reply("", 302, {"Location": other_server.url})
    other_server.answer = Reply(LARGE)
    if level is not None:
        other_server.answer = Reply(gzip.compress(LARGE, level), 200, {"Content-Encoding": "gzip"})
    response = await send(Request("GET", server.url, save_to=tmp_path / "out"))
    assert (response.body, [*tmp_path.iterdir()]) == (b"", [response.file])
    assert response.file.read_bytes() == LARGE


@pytest.mark.parametrize("reply", [Reply(b"small"), Reply(LARGE, 500)])
async def test_a_small_response_or_an_error_stays_in_memory(send, server, tmp_path, reply):
    server.answer = reply
    response = await send(Request("GET", server.url, save_to=tmp_path / "out"))
    assert (response.body == reply.body, response.file, [*tmp_path.iterdir()]) == (True, None, [])


async def test_a_saved_response_may_pass_the_limit_for_memory(send, server, tmp_path):
    server.answer = Reply(itertools.repeat(bytes(10**6), 120))
    tracemalloc.start()
    response = await send(Request("GET", server.url, save_to=tmp_path / "out"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (response.file.stat().st_size, peak < 30_000_000) == (120_000_000, True)
    response.file.unlink()


@pytest.mark.parametrize(
    ("reply", "name", "cause"),
    [
        (Reply(LARGE * 3), "out", "limit of 20 MB"),
        (Reply(gzip.compress(LARGE) * 3, 200, {"Content-Encoding": "gzip"}), "out", "20 MB"),
        (Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 19000000\r\n\r\n" + LARGE), "out", "broke"),
        (Reply(LARGE), "missing/out", r"could not be saved \(No such file"),
    ],
    ids=["large", "bomb", "broken", "disk"],
)
async def test_a_failed_save_leaves_no_file(
    send, server, tmp_path, monkeypatch, reply, name, cause
):
    monkeypatch.setattr(body, "MAX_SAVED_BYTES", 20_000_000)
    server.answer = reply
    with pytest.raises(Failure, match=cause):
        await send(Request("GET", server.url, save_to=tmp_path / name))
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(("size", "ends"), [(2**20, False), (1000, True)])
def test_only_real_progress_moves_the_deadline(tmp_path, monkeypatch, size, ends):
    now = [0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    transfer = body.Transfer(Request("GET", "", save_to=tmp_path / "out"), deadline=30)
    transfer.start(200, [])
    now[0] = 20
    transfer.feed(bytes(size))
    assert transfer.deadline == (30 if ends else 50)


async def test_a_saved_response_is_not_written_on_the_loop(send, server, tmp_path, monkeypatch):
    writers, write = set(), body.Transfer._write

    def watched(transfer, chunks):
        writers.add(threading.current_thread())
        write(transfer, chunks)

    monkeypatch.setattr(body.Transfer, "_write", watched)
    server.answer = Reply(LARGE * 2)
    response = await send(Request("GET", server.url, save_to=tmp_path / "out"))
    assert response.file.read_bytes() == LARGE * 2
    assert writers and threading.current_thread() not in writers
