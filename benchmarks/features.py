"""CPU time of everything else, at a usual size and at ten times that.

python -m benchmarks.features
"""

import asyncio
import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import apibelt
from apibelt.converters import formats
from benchmarks import api_server
from tests.support.documents import INTEGER, STRING, document, fields, operation, parameter, reply


def cpu_seconds(work, least=0.3):
    """The mean of as many runs as fit in `least` seconds, child processes included."""

    def spent():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    work()
    runs, started = 0, spent()
    while not runs or spent() - started < least:
        work()
        runs += 1
    return (spent() - started) / runs


def generated_document(size, version=0):
    nouns = "invoice order customer ticket device shipment report payment label team".split()
    operations = {}
    for number in range(size):
        noun = f"{nouns[number % 10]} {nouns[number // 10 % 10]}"
        body = fields("name", name=STRING, count=INTEGER, tags={"type": "array", "items": STRING})
        summary = f"Update a {noun}." + f" Version {version}." * (number == 0)
        node = operation(f"update{number}", parameter("id", "path"), body=body, summary=summary)
        operations[f"PUT /{noun.replace(' ', '/')}{number}/{{id}}"] = node
    return document(operations)


def command(*words):
    line = [sys.executable, "-m", "apibelt", *map(str, words)]
    return lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


def call_works(base_url, folder, scale):
    api = apibelt.load(api_server.SMALL_DOCUMENT, base_url=base_url)
    turn = reply(*(("get_item", {"id": number}) for number in range(scale)))
    loop = asyncio.new_event_loop()
    yield "`run`, 1 call", lambda: api.run(turn)
    yield "`arun`, 1 call", lambda: loop.run_until_complete(api.arun(turn))
    yield (
        "A cache hit, 1 call",
        partial(api.run, reply(*[("get_cached", {"id": n}) for n in range(scale)])),
    )
    yield "Truncating a 2 MB response", lambda: api.call("get_rows", {"id": 28_000 * scale})

    rows = "get_rows", {"id": 28_000 * scale}
    rest = json.loads(api.call(*rows).content)["read_result"]
    yield "`read_result` on that, after its first", lambda: api.call("read_result", rest)
    yield "Selecting one field from that", lambda: api.call(*rows, select="[].id")
    yield "20 equal reads of that in a turn", lambda: api.run(reply(*[rows] * 20))

    log = folder / f"audit{scale}.jsonl"
    audited = apibelt.load(
        api_server.SMALL_DOCUMENT, base_url=base_url, auth="a-long-token", audit=log
    )
    yield "`run` with auth and an audit file, 1 call", lambda: audited.run(turn)
    log.write_bytes(log.read_bytes().splitlines(keepends=True)[0] * 100_000 * scale)
    yield "`apibelt stats`, 100,000 records", command("stats", log)


def document_works(folder, scale):
    file, versions = folder / "api.json", iter(range(10**6))
    texts = [json.dumps(generated_document(200 * scale, version)) for version in (0, 1)]
    file.write_text(texts[0])
    yield "Load and list, 200 operations", lambda: apibelt.load(file).tools(mode="all")
    api = apibelt.load(file)
    for name in formats.NAMES:
        yield f"`tools()` again, {name}", partial(api.tools, name, mode="all")
    yield "`tools()` again, strict", partial(api.tools, mode="all", strict=True)
    yield "`search`", lambda: api.search("change the name of an order")
    yield "`reload`, unchanged", api.reload
    yield (
        "`reload`, one operation changed",
        lambda: (file.write_text(texts[next(versions) % 2]), api.reload()),
    )
    yield "`apibelt tools`", command("tools", file)
    yield "`apibelt --help`", command("--help")


def main():
    rows = {}
    with api_server.running() as base_url, tempfile.TemporaryDirectory() as folder:
        for scale in (1, 10):
            for works in (
                call_works(base_url, Path(folder), scale),
                document_works(Path(folder), scale),
            ):
                for label, work in works:
                    print(f"{label}, size {scale}\033[K", end="\r", file=sys.stderr)
                    rows.setdefault(label, []).append(cpu_seconds(work) * 1000)
    print("| Work | CPU | At ten times the size |\n| --- | ---: | ---: |")
    for label, times in rows.items():
        print(
            "|",
            " | ".join([label, *(f"{each:,.{2 if each < 10 else 0}f} ms" for each in times)]),
            "|",
        )


if __name__ == "__main__":
    main()
