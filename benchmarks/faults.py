"""Mixed calls from several users against a server that hangs up, stalls, throttles and talks junk,
then from scripts, and then more writes than a healthy one can take, of which some are cancelled.

python -m benchmarks.faults [CALLS] [SEED]
"""

import asyncio
import gc
import json
import random
import sys
import tempfile
import threading
import time
import tracemalloc
from collections import Counter
from pathlib import Path

import apibelt
from tests.support.documents import STRING, document, fields, operation, parameter, reply
from tests.support.servers import HANG_UP, Raw, Reply, Server

TOKENS = {
    user: f"secret-of-{user}-{number}" for number, user in enumerate(["ann", "bo", "cy", "di"])
}
TIMEOUT, STALL, WORKERS, ITEMS = 0.6, 0.8, 24, 3
SLOTS, LATENCY = 8, 0.1

ID, WRITE = parameter("id", "path"), fields("nonce", nonce=STRING)
SPEC = document(
    {
        "GET /items/{id}": operation("getItem", ID),
        "PUT /items/{id}": operation("saveItem", ID, body=WRITE),
        "POST /items/{id}": operation(
            "bumpItem", ID, parameter("Idempotency-Key", "header"), body=WRITE
        ),
        "GET /report": operation("getReport"),
    }
)
# One write that a busy machine makes time out would pause the cache for the rest of the run.
PATIENT_WRITES = {name: {"timeout": 30} for name in ("saveItem", "bumpItem")}
ANSWERED_FAULTS = [
    Reply({"error": "slow down"}, 429, {"Retry-After": "0"}),
    Reply("<html><h1>Oops</h1></html>", 500, {"Content-Type": "text/html"}),
    Reply(b"\xff\x00{", 503, {"Content-Type": "application/json"}),
]
BROKEN_ANSWERS = [
    HANG_UP,
    Raw(b"\x00junk\r\n\r\n"),
    Raw(b'HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"a":'),
    Reply(b"not gzip", headers={"Content-Encoding": "gzip"}),
]


class Api(Server):
    """Items that count their writes. `rough` loses writes too; `calm` lets the cache work."""

    def __init__(self, seed):
        super().__init__()
        self.rng, self.lock = random.Random(seed), threading.Lock()
        self.versions, self.applied, self.keys, self.tally = Counter(), {}, {}, Counter()

    def receive(self, seen):
        roll, is_write = self.rng.random(), seen.method != "GET"
        may_break = not is_write or seen.path.startswith("/rough")
        if is_write:
            self.note_arrival(seen)
        if roll < 0.06:
            return self.rng.choice(ANSWERED_FAULTS)
        if roll < 0.07 and may_break:
            time.sleep(STALL)  # so a write lands after its caller has given up
        answer = self.serve(seen, is_write)
        time.sleep(roll / 100)  # so that reads are in flight during writes
        return self.rng.choice(BROKEN_ANSWERS) if roll > 0.94 and may_break else answer

    def note_arrival(self, seen):
        nonce, key = seen.json["nonce"], seen.headers["idempotency-key"]
        with self.lock:
            self.tally["writes sent twice"] += nonce in self.keys and (
                not key or key != self.keys[nonce]
            )
            self.keys[nonce] = key

    def serve(self, seen, is_write):
        token = seen.headers["authorization"].removeprefix("Bearer ")
        user = next(user for user in TOKENS if TOKENS[user] == token)
        if seen.path.endswith("report"):
            return [{"user": user, "line": number, "token": token} for number in range(300)]
        with self.lock:
            if is_write and seen.json["nonce"] not in self.applied:
                self.versions[seen.path] += 1
                self.applied[seen.json["nonce"]] = self.versions[seen.path]
            item = {"user": user, "path": seen.path, "version": self.versions[seen.path]}
        if is_write:
            return item | {"token": token}
        etag = f'"{item["version"]}"'
        control = self.rng.choice(["max-age=600, immutable", "no-cache"])
        headers = {"ETag": etag, "Cache-Control": control}
        return (
            Reply("", 304, headers)
            if seen.headers["if-none-match"] == etag
            else Reply(item, 200, headers)
        )


class Run:
    def __init__(self, server, api, seed):
        self.server, self.api, self.rng = server, api, random.Random(seed)
        self.tally, self.floors = server.tally, Counter()

    def pick(self):
        service, item = self.rng.choice(["calm", "rough"]), str(self.rng.randrange(ITEMS))
        writes = 1 if service == "calm" else 10
        self.tally["calls"] += 1
        name = self.rng.choices(
            ["getItem", "saveItem", "bumpItem", "getReport", "nope"], [80, writes, writes, 4, 4]
        )[0]
        arguments = {} if name == "getReport" else {"id": item}
        if name in ("saveItem", "bumpItem"):
            arguments["body"] = {"nonce": str(self.tally["calls"])}
        return f"{service}_{name}", arguments, f"/{service}/items/{item}"

    async def turn(self, size):
        user, other = self.rng.sample(list(TOKENS), 2)
        calls, floors = [self.pick() for _ in range(size)], self.floors.copy()
        message = reply(*(call[:2] for call in calls))
        answers = await self.api.arun(message, auth=keyed(user), context=user)
        asked = [call["id"] for call in message["tool_calls"]]
        self.tally["calls not answered once"] += [each["tool_call_id"] for each in answers] != asked
        for (name, arguments, path), answer in zip(calls, answers, strict=True):
            shown = self.inspect(answer["content"], user)
            if "body" in arguments and (
                version := self.server.applied.get(arguments["body"]["nonce"])
            ):
                self.floors[path] = max(self.floors[path], version)
                floors[path] = max(floors[path], version) if "version" in shown else floors[path]
            elif name.endswith("getItem") and "version" in (item := shown.get("data", shown)):
                self.tally["stale reads"] += item["version"] < floors[path] or item["path"] != path
            elif "read_result" in shown:
                self.tally["calls"] += 1
                stolen = await self.api.acall(
                    "read_result", shown["read_result"], auth=keyed(other)
                )
                self.tally["crossings between users"] += not stolen.is_error

    def inspect(self, content, user):
        self.tally["secrets shown"] += "secret-of" in content
        self.tally["crossings between users"] += content.count('"user":') != content.count(
            f'"user":"{user}"'
        )
        self.tally["unexpected failures"] += "unexpectedly" in content or len(content) > 2000
        shown = json.loads(content) if content.startswith("{") else {"error": content}
        self.tally["errors passed to the model"] += "error" in shown
        return {} if "error" in shown else shown

    async def until(self, calls):
        async def work():
            while self.tally["calls"] < calls:
                await self.turn(self.rng.randint(1, 6))

        await asyncio.gather(*(work() for _ in range(WORKERS)))


async def overload(calls, seed, tally):
    """Writes arrive at twice the rate that the API can serve, and a fifth are cancelled."""
    rng, records, ends = random.Random(seed), [], {}

    async def write(number):
        await asyncio.sleep(number * LATENCY / SLOTS / 2)
        try:
            async with asyncio.timeout(rng.uniform(0, 1) if rng.random() < 0.2 else None):
                arguments = {"id": "1", "body": {"nonce": str(number)}}
                ends[str(number)] = (await api.acall("saveItem", arguments)).content
        except TimeoutError:
            tally["cancelled calls"] += 1

    with Server(lambda _: time.sleep(LATENCY) or {}) as server:
        limits = {"concurrency": SLOTS, "rate_limit": f"{SLOTS}/{LATENCY}s", "timeout": 2}
        api = await apibelt.aload(
            SPEC, base_url=server.url, allow="write", audit=records.append, **limits
        )
        async with api:
            await asyncio.gather(*map(write, range(calls)))
            after = await asyncio.gather(*(api.acall("getReport") for _ in range(SLOTS)))
    sent = Counter(seen.json["nonce"] for seen in server.seen if seen.body)
    unsent = {nonce for nonce, content in ends.items() if content.startswith("Nothing was sent")}
    recorded = sum(each["event"] == "call" for each in records)
    tally["writes refused under overload"] = len(unsent)
    tally["writes sent twice"] += sent.total() - len(sent)
    tally["writes sent but reported unsent"] = len(unsent & sent.keys())
    tally["unknown outcomes under overload"] = sum("unknown" in each for each in ends.values())
    tally["calls refused after the overload"] = sum(result.is_error for result in after)
    tally["calls not on record once"] += abs(recorded - calls - SLOTS)


SCRIPT = """
results = await asyncio.gather(*[call(*each) for each in {calls}], return_exceptions={is_patient})
[each for each in results if isinstance(each, dict)]
"""


async def scripts(count, seed, tally):
    """Scripts of several users read and write at once. Half of them end at their first failure."""
    rng, records, reported = random.Random(seed), [], {}

    async def script(number):
        user, calls = rng.choice(list(TOKENS)), []
        for step in range(6):
            name, arguments = rng.choice(["getItem", "saveItem", "bumpItem"]), {"id": "1"}
            if name != "getItem":
                arguments["body"] = {"nonce": f"{number}.{step}"}
            calls.append((name, arguments))
        code = SCRIPT.format(calls=calls, is_patient=number % 2 == 0)
        result = await api.acall("run_code", {"code": code}, auth=TOKENS[user], context=user)
        tally["secrets shown"] += "secret-of" in result.content
        tally["crossings between users"] += any(each["user"] != user for each in result.data or ())
        tally["scripts that failed"] += result.is_error
        said = json.loads(result.content)
        for group in said["writes"] if "outcome" in result.content else ():
            for own in group.get("each", [{}]) if "arguments" in group else ():
                reported[(group["arguments"] | own)["body"]["nonce"]] = group["outcome"]

    async def work(numbers):
        for number in numbers:
            await script(number)

    with Api(seed) as server:
        options = {"allow": "write", "timeout": TIMEOUT, "audit": records.append, "code": True}
        async with await apibelt.aload(SPEC, base_url=f"{server.url}/rough", **options) as api:
            await asyncio.gather(*(work(range(first, count, 8)) for first in range(8)))
    writes = [each for each in records if each["parent"] and each["risk"] != "read"]
    logged = Counter((each["event"], each["arguments"]["body"]["nonce"]) for each in writes)
    tally["writes sent twice"] += server.tally["writes sent twice"]
    for nonce in server.keys:
        tally["writes from scripts"] += 1
        tally["calls not on record once"] += (
            not logged["intent", nonce] == logged["call", nonce] == 1
        )
        tally["writes sent but reported unsent"] += reported.get(nonce) == "not sent"


def keyed(user):
    return dict.fromkeys(("calm", "rough"), TOKENS[user])


def product_memory():
    """Bytes held, apart from this script's own bookkeeping."""
    gc.collect()
    statistics = tracemalloc.take_snapshot().statistics("filename")
    own = ("faults.py", "json/decoder.py", "email/", "tracemalloc.py")
    return sum(
        each.size for each in statistics if not any(name in str(each.traceback) for name in own)
    )


FAILURES = (
    "calls not answered once",
    "calls not on record once",
    "writes sent twice",
    "writes sent but reported unsent",
    "unknown outcomes under overload",
    "calls refused after the overload",
    "stale reads",
    "crossings between users",
    "secrets shown",
    "unexpected failures",
)


async def measure(calls, seed):
    with Api(seed) as server, Server() as calm, tempfile.TemporaryDirectory() as folder:
        calm.receive = server.receive  # A lost write pauses the cache for its whole origin.
        log = Path(folder, "audit.jsonl")
        async with apibelt.Toolbox(
            allow="write", timeout=TIMEOUT, audit=log, max_result_chars=2000
        ) as api:
            await api.aadd(SPEC, name="calm", base_url=f"{calm.url}/calm", rules=PATIENT_WRITES)
            await api.aadd(SPEC, name="rough", base_url=f"{server.url}/rough")
            run = Run(server, api, seed)
            await run.until(calls // 10)
            tracemalloc.start()
            await run.until(calls // 4)
            early = product_memory()
            await run.until(calls)
            tally = server.tally
            tally["memory growth, kB"] = (product_memory() - early) // 1000
            tracemalloc.stop()
        text = log.read_text(encoding="utf-8")
    records = [record for record in map(json.loads, text.splitlines()) if record["event"] == "call"]
    tally["secrets shown"] += text.count("secret-of")
    tally["calls not on record once"] = abs(
        len({each["id"] for each in records}) - tally["calls"]
    ) + abs(len(records) - tally["calls"])
    tally["cache hits"] = sum(record["cache"] == "hit" for record in records)
    tally["retries"] = sum(record["retries"] for record in records)
    await scripts(max(calls // 20, 100), seed, tally)
    await overload(max(calls // 10, 500), seed, tally)
    return tally


if __name__ == "__main__":
    calls, seed = [*map(int, sys.argv[1:]), None, None][:2]
    counts = asyncio.run(measure(calls or 10_000, seed or 1))
    for label, count in sorted(counts.items(), key=lambda each: each[0] in FAILURES):
        print(f"{count:>8,}  {label}")
    sys.exit(any(counts[label] for label in FAILURES))
