"""A script of 40 calls in apibelt and in FastMCP's CodeMode, in CPU time with workers. Linux only.

    python -m benchmarks.code NODE_MODULES

Both run in this process, in turns, with no MCP client. FastMCP has `validate_output=False`, which
is its faster setting.
"""

import asyncio
import json
import resource
import statistics
import sys
import time
from pathlib import Path

import fastmcp
import httpx2
from fastmcp.experimental.transforms.code_mode import CodeMode

import apibelt
from benchmarks import api_server
from benchmarks.compare import GITHUB

CALLS, ROUNDS = 40, 7
SCRIPT = """
total = 0
for n in range({count}):
    item = await {call}({name!r}, {arguments})
    total += item["price"]
total
"""


def cpu_seconds():
    """Of this process, and of its sandbox workers whether they have ended or still run."""
    total = time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for children in Path("/proc/self/task").glob("*/children"):
        for pid in read(children).split():
            if read(Path(f"/proc/{pid}/comm")).startswith("monty"):
                threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
                total += sum(int(read(each).partition(" ")[0] or 0) for each in threads) / 1e9
    return total


def read(path):
    try:
        return path.read_text()
    except OSError:  # The thread or process has just ended.
        return ""


async def compare(label, document, name, arguments, base_url, repeats):
    client = httpx2.AsyncClient(base_url=base_url)
    server = fastmcp.FastMCP.from_openapi(document, client=client, validate_output=False)
    names = {tool.name.replace("_", ""): tool.name for tool in await server.list_tools()}
    server.add_transform(CodeMode())
    api = await apibelt.aload(document, base_url=base_url, code=True)

    async def ours(count):
        code = SCRIPT.format(count=count, call="call", name=name, arguments=arguments)
        return (await api.acall("run_code", {"code": code})).content

    async def theirs(count):
        known = names[name.replace("_", "")]
        code = SCRIPT.format(count=count, call="call_tool", name=known, arguments=arguments)
        return (await server.call_tool("execute", {"code": code})).content[0].text

    async def timed(run, count, times):
        started = cpu_seconds()
        for _ in range(times):
            assert float(await run(count)) == 12.5 * count
        return (cpu_seconds() - started) / times * 1000

    figures = []
    for run, times in [(ours, 20), (theirs, repeats)] * (ROUNDS + 1):
        whole, empty = await timed(run, CALLS, times), await timed(run, 0, 20)
        figures.append((whole, empty, (whole - empty) / CALLS))
    # The first round warms both up.
    for index, what in enumerate([f"a script of {CALLS} calls", "no calls", "each call"]):
        a, b = (statistics.median(row[index] for row in figures[side::2]) for side in (2, 3))
        print(f"| {label}, {what} | {a:.2f} ms | {b:.2f} ms | {b / a:.1f} |")
    await api.aclose()
    await client.aclose()


async def main(node_modules):
    github = json.loads(Path(node_modules, GITHUB).read_bytes())
    issue = '{"owner": "acme", "repo": "web", "issue_number": n}'
    print("| | apibelt | FastMCP | Ratio |\n| --- | ---: | ---: | ---: |")
    with api_server.running() as url:
        await compare("4 operations", api_server.SMALL_DOCUMENT, "get_item", '{"id": n}', url, 10)
        await compare("GitHub", github, "issues_get", issue, url, 1)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
