"""The official clients do one job on Gitea through `apibelt serve`."""

import asyncio
import contextlib
import json
import os
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import Client, types

from tests.integrations.test_mcp import (
    SERVE,
    STATELESS,
    Person,
    both_eras,
    names,
    over_http,
    over_stdio,
    written,
)
from tests.support.documents import document, operation
from tests.support.programs import need

TYPESCRIPT = Path(__file__).parents[1] / "typescript"


async def with_python(plan):
    changed = asyncio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    options = {"elicitation_callback": Person(*plan["answers"]), "message_handler": on_message}
    target = plan.get("url") or over_stdio(*plan["command"][len(SERVE) :])
    async with Client(target, mode=plan["era"], **options) as client:
        before = await names(client)
        results = [await client.call_tool(*call) for call in plan["calls"]]
        if plan["era"] == STATELESS:
            async with client.listen(tools_list_changed=True) as changes:
                os.replace(*plan["swap"])
                await anext(aiter(changes))
        else:
            os.replace(*plan["swap"])
            await changed.wait()
        outcomes = [(each.is_error, each.content[0].text) for each in results]
        return {"before": before, "results": outcomes, "after": await names(client)}


async def with_typescript(plan):
    if not (TYPESCRIPT / "node_modules").is_dir():
        stop = pytest.fail if os.environ.get("APIBELT_ALL_TESTS") else pytest.skip
        stop("tests/typescript has no node_modules; .ci/run installs them and runs this test")
    command = [need("node"), TYPESCRIPT / "client.mjs", json.dumps(plan)]
    return json.loads(subprocess.check_output(command, timeout=150))


def job(name):
    repo = {"owner": "demo", "repo": name}
    return [
        ("createCurrentUserRepo", {"body": {"name": name}}),
        ("issueCreateIssue", repo | {"body": {"title": "登录失败"}}),
        ("repoDelete", repo),
        ("issueListIssues", repo),
        ("repoDelete", repo),
        ("repoGet", repo),
    ]


@both_eras
@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("drive", [with_python, with_typescript])
async def test_a_job_with_two_deletions_and_a_reload(gitea, tmp_path, drive, transport, era):
    calls = job(f"{drive.__name__}-{transport}-{era}")
    service = {"source": gitea.spec, "auth": gitea.token, "include": [name for name, _ in calls]}
    added = {
        "source": written(tmp_path / "more.json", document({"GET /version": operation("version")})),
        "base_url": f"{gitea.url}/api/v1",
    }
    config = written(tmp_path / "config.json", {"services": [service]})
    next_config = written(tmp_path / "next.json", {"services": [service, added]})
    arguments = "--config", config, "--allow", "write", "--watch", "1"
    plan = {"era": era, "calls": calls, "answers": ["decline", "accept"]}
    plan |= {"swap": [next_config, config], "command": [*SERVE, *arguments]}
    with contextlib.ExitStack() as stack:
        if transport == "http":
            plan["url"] = stack.enter_context(over_http(*arguments)).url
        seen = await drive(plan)

    assert set(seen["before"]) == {*service["include"], "read_result"}
    assert set(seen["after"]) == {*seen["before"], "version"}
    errors, texts = zip(*seen["results"], strict=True)
    assert errors == (False, False, True, False, False, True), texts
    assert "not approved" in texts[2] and "登录失败" in texts[3] and "404" in texts[5]
    repository = f"{gitea.url}/api/v1/repos/demo/{calls[-1][1]['repo']}"
    assert httpx2.get(repository, timeout=120).status_code == 404
