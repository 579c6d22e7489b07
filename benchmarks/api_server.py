"""A loopback API that costs next to nothing, in a process of its own so that it is not measured."""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager

ITEM = json.dumps({"id": 7, "name": "A lamp", "tags": ["home", "light"], "price": 12.5}).encode()
SMALL_DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "paths": {
        f"/{noun}/{{id}}": {
            "get": {
                "operationId": f"get_{noun}",
                "summary": f"Get one {noun}.",
                "parameters": [
                    {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}},
                    {
                        "name": "view",
                        "in": "query",
                        "schema": {"type": "string", "enum": ["a", "b"]},
                    },
                ],
                "responses": {"200": {"description": "It."}},
            }
        }
        for noun in ("item", "slow", "cached", "rows")
    },
}


def body_for(path):
    """`/rows/N` is a list of N items; anything else is one item."""
    if path.startswith(b"/rows/"):
        return b"[" + b",".join([ITEM] * int(path.split(b"?")[0][6:])) + b"]"
    return ITEM


async def answer(reader, writer):
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            path = head.split(b" ", 2)[1]
            if path.startswith(b"/slow/"):
                await asyncio.sleep(0.05)
            body = body_for(path)
            fresh = b"Cache-Control: max-age=600\r\n" * path.startswith(b"/cached/")
            start = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n" + fresh
            writer.write(start + b"Content-Length: %d\r\n\r\n" % len(body) + body)
    except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        writer.close()


async def serve():
    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)


@contextmanager
def running():
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, __file__], stdin=pipe, stdout=pipe, text=True
    ) as process:
        yield process.stdout.readline().strip()


if __name__ == "__main__":
    asyncio.run(serve())
