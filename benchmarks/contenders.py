"""One measurement, in a new process: `contenders.py CONTENDER WORK DOCUMENT BASE_URL`."""

import asyncio
import json
import sys
import time
from contextlib import contextmanager
from pathlib import Path


def parse(path):
    if path.suffix == ".yaml":
        import yaml

        return yaml.load(path.read_bytes(), Loader=yaml.CSafeLoader)
    return json.loads(path.read_bytes())


class Apibelt:
    def __init__(self):
        import apibelt

        self.library = apibelt

    async def load(self, path, base_url):
        self.api = await self.library.aload(path, base_url=base_url)

    async def definitions(self):
        return self.api.tools(mode="all")

    async def call(self, name, arguments):
        result = await self.api.acall(name, arguments)
        assert result.status == 200, result.content


class FastMCP:
    def __init__(self):
        import fastmcp
        import fastmcp.server.providers.openapi
        import httpx2

        self.fastmcp, self.httpx2 = fastmcp, httpx2

    async def load(self, path, base_url):
        client = self.httpx2.AsyncClient(base_url=base_url)
        self.server = self.fastmcp.FastMCP.from_openapi(parse(path), client=client)

    async def definitions(self):
        functions = (
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in await self.server.list_tools()
        )
        return [{"type": "function", "function": function} for function in functions]

    async def call(self, name, arguments):
        assert (await self.server.call_tool(name, arguments)).content


class Floor:
    """The standard library's parser (libyaml for YAML) and a bare aiohttp session."""

    def __init__(self):
        self.session = None

    async def load(self, path, base_url):
        self.document, self.base_url = parse(path), base_url

    async def definitions(self):
        return []

    async def call(self, name, arguments):
        if self.session is None:
            import aiohttp

            self.session = aiohttp.ClientSession(self.base_url)
        path = f"/{name.removeprefix('get_')}/{arguments['id']}"
        async with self.session.get(path, params={"view": arguments["view"]}) as response:
            json.loads(await response.read())


@contextmanager
def measured(times=1):
    figures, cpu, wall = {}, time.process_time(), time.perf_counter()
    yield figures
    figures["cpu"] = (time.process_time() - cpu) / times
    figures["wall"] = (time.perf_counter() - wall) / times


async def to_definitions(contender, path, base_url):
    with measured() as figures:
        await contender.load(path, base_url)
        definitions = await contender.definitions()
    figures["memory"] = peak_memory()
    text = json.dumps(definitions, separators=(",", ":"), ensure_ascii=False)
    return figures | {"bytes": len(text.encode())}


async def to_first_graph_call(contender, path, base_url):
    with measured() as figures:
        await contender.load(path, base_url)
        if not isinstance(contender, Floor):
            await contender.call("users_user_ListUser", {"top": 5})
    return figures


async def to_first_result(contender, path, base_url):
    """Timed from outside, with the process's start and imports."""
    await contender.load(path, base_url)
    await contender.definitions()
    await contender.call("get_item", {"id": 1, "view": "a"})
    return {}


async def one_call(contender, path, base_url, calls=2000):
    await to_first_result(contender, path, base_url)
    with measured(calls) as figures:
        for number in range(calls):
            await contender.call("get_item", {"id": number, "view": "a"})
    return figures


async def many_calls(contender, path, base_url, rounds=5):
    await to_first_result(contender, path, base_url)
    with measured(rounds) as figures:
        for _ in range(rounds):
            await asyncio.gather(
                *(contender.call("get_slow", {"id": n, "view": "a"}) for n in range(200))
            )
    return figures


def peak_memory():
    """From /proc, since `getrusage` would count what the parent held when it started us."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


async def main(name, work, path, base_url):
    contender = {"apibelt": Apibelt, "FastMCP": FastMCP, "floor": Floor}[name]()
    figures = await globals()[work](contender, Path(path), base_url)
    print(json.dumps({"memory": peak_memory()} | figures))
    if session := getattr(contender, "session", None):
        await session.close()


def serve_with_fastmcp(path, base_url):
    contender = FastMCP()
    asyncio.run(contender.load(Path(path), base_url))
    contender.server.run(show_banner=False, log_level="ERROR")


if __name__ == "__main__":
    if sys.argv[2] == "serve":
        serve_with_fastmcp(*sys.argv[3:])
    else:
        asyncio.run(main(*sys.argv[1:]))
