"""The contract that both stores keep, and what the Redis one does when Redis misbehaves."""

import asyncio
import contextlib
import signal
import subprocess
import sys

import pytest
import redis

from apibelt import Error
from apibelt.core.rules import Rate
from apibelt.executor.stores import open_store
from apibelt.executor.stores import redis as redis_store
from tests.support.programs import need, running
from tests.support.servers import free_port

PASSWORD, SCOPE = "redis-password", "https://api.example.test/v1?key=in-the-query"
HOURLY = Rate(2, 3600)


class Redis(contextlib.ExitStack):
    """A real server that a test can kill, pause and start again."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.url = self.url_of(f":{PASSWORD}")
        self.client = self.enter_context(redis.Redis.from_url(self.url))
        self.start()

    def url_of(self, login, timeout=60):
        """The long time-out keeps a busy machine from passing for an outage."""
        limits = f"socket_timeout={timeout}&socket_connect_timeout={timeout}"
        return f"redis://{login}@127.0.0.1:{self.port}?{limits}"

    def start(self):
        command = [need("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        command += ["--save", "", "--dir", str(self.folder), "--requirepass", PASSWORD]
        self.process = self.enter_context(running(command, self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def real(tmp_path):
    with Redis(tmp_path) as server:
        yield server


@pytest.fixture
def replica(real):
    with contextlib.ExitStack() as stack:
        yield lambda url=real.url: stack.enter_context(contextlib.closing(open_store(url)))


@pytest.fixture(params=["memory", "redis"])
def store(request):
    return open_store(None) if request.param == "memory" else request.getfixturevalue("replica")()


async def eventually(attempt):
    async with asyncio.timeout(120):
        while not (outcome := await attempt()):
            await asyncio.sleep(0.02)
    return outcome


async def entry(store, scope=SCOPE):
    return (await store.look_up(scope, f"key {scope}"))[1]


async def generation(store, scope=SCOPE):
    return (await store.look_up(scope, f"key {scope}"))[0]


async def cache(store, scope=SCOPE, ttl=600):
    """Waits until the store caches, and leaves an entry in it."""

    async def attempt():
        if current := await generation(store, scope):
            await store.keep(scope, f"key {scope}", current, b"old", ttl)
        return current and await entry(store, scope)

    await eventually(attempt)


async def assert_never_stale(*stores):
    """From the first look-up until each store caches again."""

    async def attempt():
        found = [await store.look_up(SCOPE, f"key {SCOPE}") for store in stores]
        assert [stored for _, stored in found] == [None] * len(stores)
        return all(current for current, _ in found)

    await eventually(attempt)


async def leases(real, count):
    async def attempt():
        return len(set(real.client.hkeys("apibelt:leases")) - {b"epoch"}) == count

    await eventually(attempt)


async def test_a_write_drops_its_scope_only(store):
    await cache(store)
    await cache(store, "other")
    await store.invalidate(SCOPE)
    assert (await entry(store), await entry(store, "other")) == (None, b"old")


async def test_what_was_fetched_before_a_write_is_not_served(store):
    before = await generation(store)
    await store.invalidate(SCOPE)
    await store.keep(SCOPE, f"key {SCOPE}", before, b"old", 600)
    assert await entry(store) is None


async def test_a_pause_stops_caching_and_outlasts_later_writes(store):
    await store.invalidate(SCOPE, 600)
    await store.invalidate(SCOPE)
    await store.invalidate("other", 0.05)
    await cache(store, "other")
    assert await generation(store) is None


async def test_entries_and_results_expire(store):
    async def are_gone():
        return (await entry(store), await store.get("brief")) == (None, None)

    await store.put("lasting", bytes(range(256)), 600)
    await store.put("brief", b"result", 0.05)
    await store.keep(SCOPE, f"key {SCOPE}", await generation(store), b"old", 0.05)
    await eventually(are_gone)
    assert await store.get("lasting") == bytes(range(256))


async def test_a_place_is_taken_in_every_limit_or_in_none(store):
    asked = ["a", "a", "a", "ab", "ba", "b", "cb", "b", "c"]
    waits = [await store.take_places(dict.fromkeys(keys, HOURLY)) for keys in asked]
    assert [round(wait / 3600) for wait in waits] == [0, 0, 1, 1, 1, 0, 0, 1, 0]


async def test_replicas_share_everything_under_keys_that_expire_and_tell_nothing(real, replica):
    a, b = replica(), replica()
    await cache(a)
    assert await entry(b) == b"old"
    await b.invalidate(SCOPE, 600)
    assert await entry(a) is None
    await a.put("handle", b"result", 600)
    assert await b.get("handle") == b"result"
    waits = await asyncio.gather(*(each.take_places({SCOPE: HOURLY}) for each in (a, b) * 20))
    assert waits.count(0) == 2
    keys = real.client.keys()
    assert len(keys) == 5 and all(real.client.ttl(key) > 0 for key in keys)
    assert not any(word in key for key in keys for word in (b"example", b"query", b"handle"))


async def test_without_redis_only_the_cache_stops(real, replica, caplog):
    store = replica()
    await cache(store)
    real.kill()
    assert await store.look_up(SCOPE, f"key {SCOPE}") == (None, None)
    await store.keep(SCOPE, "key", "generation", b"old", 600)
    await store.invalidate(SCOPE)
    await store.put("handle", b"result", 600)
    assert await store.get("handle") == b"result"
    assert [await store.take_places({"a": HOURLY}) > 0 for _ in range(3)] == [False, False, True]
    assert "uncached" in caplog.text and PASSWORD not in caplog.text


async def test_a_dump_brings_no_entry_back(real, replica):
    a = replica()
    await cache(a)
    a.close()
    real.client.save()
    await a.invalidate(SCOPE)
    a.close()
    real.kill()
    real.start()
    await assert_never_stale(replica())
    assert real.client.keys("apibelt:response:*")


async def test_a_write_during_a_pause_reaches_a_replica_that_never_noticed(real, replica):
    hasty, patient = replica(real.url_of(f":{PASSWORD}", timeout=0.5)), replica()
    await leases(real, 2)
    await cache(patient)
    real.process.send_signal(signal.SIGSTOP)
    try:
        assert await generation(hasty) is None
        await hasty.invalidate(SCOPE)
        queued = asyncio.create_task(entry(patient))
        await asyncio.sleep(0.05)
    finally:
        real.process.send_signal(signal.SIGCONT)
    assert await queued is None
    await assert_never_stale(patient, hasty)


async def test_nobody_caches_while_a_replica_is_cut_off(real, replica):
    async def has_stopped_caching():
        return await generation(other) is None

    real.client.execute_command("ACL SETUSER", "cut", "on", ">word", "~*", "+@all")
    cut, other = replica(real.url_of("cut:word")), replica()
    await leases(real, 2)
    await cache(other)
    real.client.execute_command("ACL SETUSER", "cut", "-@all")
    await eventually(has_stopped_caching)
    await cut.invalidate(SCOPE)
    await cut.invalidate("unsettled", 600)
    assert await entry(other) is None
    real.client.execute_command("ACL SETUSER", "cut", "+@all")
    await assert_never_stale(other, cut)
    assert await generation(other, "unsettled") is None


async def test_caching_starts_afresh_once_a_replica_is_taken_for_dead(real, replica):
    store = replica()
    await cache(store)
    long_ago = (real.client.time()[0] - redis_store.ABSENCE_SECONDS - 1) * 1000
    real.client.hset("apibelt:leases", "killed", long_ago)
    await assert_never_stale(store)


@pytest.mark.parametrize("lost", ["apibelt:scope:*", "apibelt:leases"])
async def test_an_evicted_key_revives_nothing(real, replica, lost):
    store = replica()
    await cache(store)
    real.client.delete(*real.client.keys(lost))
    await assert_never_stale(store)


async def test_a_cancelled_write_still_invalidates(replica):
    async def is_gone():
        return await entry(b) is None

    a, b = replica(), replica()
    await cache(a)
    write = asyncio.create_task(a.invalidate(SCOPE))
    await asyncio.sleep(0)
    write.cancel()
    assert await eventually(is_gone)


def test_many_loops_a_fork_and_an_exit_without_close(real, server):
    program = """
import asyncio, os, sys, warnings, apibelt
from tests.support.documents import NOTES
rules, call = {"getNote": {"cache": 600}}, ("getNote", {"id": "1"})
api = apibelt.load(NOTES, base_url=sys.argv[1], store=sys.argv[2], rules=rules)
def use():
    results = asyncio.run(api.acall(*call)), api.call(*call), asyncio.run(api.acall(*call))
    assert [result.status for result in results] == [200] * 3
use()
warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
use()
"""
    command = [sys.executable, "-W", "error", "-c", program, server.url, real.url]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr, len(server.seen)) == (0, "", 1)
    assert real.client.hkeys("apibelt:leases") == [b"epoch"]


@pytest.mark.parametrize("url", [f"redis://:{PASSWORD}/x@127.0.0.1", "redis://127.0.0.1?what=1"])
def test_a_bad_url_is_not_quoted(url):
    with pytest.raises(Error, match="not a valid Redis URL") as raised:
        open_store(url)
    assert PASSWORD not in str(raised.value)


def test_a_mistake_in_tls_is_not_logged_as_an_outage(load, other_server, caplog):
    api = load(store=f"rediss://{other_server.host}?ssl_ca_certs=missing.pem")
    assert not api.call("listNotes").is_error
    assert "FileNotFoundError" in caplog.text
