"""Counts the turns and characters of whole jobs on a real Gitea and a real Prefect.

python -m benchmarks.jobs [--only-gitea]

Each job follows the path that a good model would take, and uses no tool that its searches did not
show. The count is every character that the model reads or writes, the definitions included.
"""

import argparse
import asyncio
import csv
import json
import random
import tempfile
from contextlib import ExitStack
from pathlib import Path

import apibelt
from benchmarks.job_data import ISSUES, OLD_ISSUES, REPO, fill_gitea, fill_prefect
from tests.support.documents import contents, reply
from tests.support.programs import gitea_server, prefect_server

PREFECT_LOGIN = ("admin", "test-pass")


class Conversation:
    """What one model has read and written."""

    def __init__(self, api):
        self._api, self._found = api, ""
        self.turns, self.characters = 0, len(json.dumps(api.tools(mode="search")))

    def turn(self, *calls):
        answers = contents(self._api.run(reply(*calls)))
        self.turns += 1
        self.characters += sum(len(name + json.dumps(given)) for name, given in calls)
        self.characters += sum(map(len, answers))
        return answers

    def search(self, *queries):
        self._found += "\n".join(
            self.turn(*(("search_tools", {"query": each}) for each in queries))
        )

    def call(self, name, arguments, **more):
        self._check_found(name)
        return "call_tool", {"name": name, "arguments": arguments, **more}

    def run(self, code, *names):
        self._check_found(*names)
        return self.turn(("run_code", {"code": code}))[0]

    def _check_found(self, *names):
        assert all(f"{name}:" in self._found for name in names), f"no search showed {names}"


def count_labels(model, facts):
    model.search("list issues")
    select = "count_by([].labels[].name)"
    (answer,) = model.turn(model.call("issueListIssues", REPO, pages="all", select=select))
    assert json.loads(answer) == facts["labels"]


def export_csv(model, facts):
    model.search("list issues")
    select = "[].{number: number, title: title, author: user.login, labels: labels[].name}"
    model.turn(
        model.call("issueListIssues", REPO, pages="all", select=select, save_as="issues.csv")
    )
    with (facts["folder"] / "issues.csv").open(newline="", encoding="utf-8") as file:
        assert len(list(csv.DictReader(file))) == ISSUES


def move_a_file(model, facts):
    """Up as multipart, up as a base64 field, and down again."""
    blob = random.Random(1).randbytes(2_000_000)
    (facts["folder"] / "build.zip").write_bytes(blob)
    model.search("upload attachment to issue", "create file", "download raw file")
    file, place = {"path": "build.zip"}, REPO | {"filepath": "build.zip"}
    attachment = REPO | {"index": 1, "body": {"attachment": file}}
    attached, *_ = model.turn(
        model.call("issueCreateIssueAttachment", attachment, select="size"),
        model.call("repoCreateFile", place | {"body": {"content": file}}, select="content.size"),
        model.call("repoGetRawFile", place, save_as="copy.zip"),
    )
    assert attached == str(len(blob)) and (facts["folder"] / "copy.zip").read_bytes() == blob


def close_issues(model, facts):
    model.search("list issues", "edit issue")
    select = "[?starts_with(title, '[v1]')].number"
    (found,) = model.turn(model.call("issueListIssues", REPO, pages="all", select=select))
    edits = (REPO | {"index": number, "body": {"state": "closed"}} for number in json.loads(found))
    states = model.turn(*(model.call("issueEditIssue", each, select="state") for each in edits))
    assert states == ["closed"] * OLD_ISSUES


def top_label_by_script(model, facts):
    model.search("list issues")
    code = f"""from collections import Counter
issues = await call("issueListIssues", {REPO}, pages="all")
Counter(label["name"] for each in issues for label in each["labels"]).most_common(1)"""
    assert json.loads(model.run(code, "issueListIssues")) == [[*facts["labels"].most_common(1)[0]]]


def close_issues_by_script(model, facts):
    model.search("list issues", "edit issue")
    code = f"""repo = {REPO}
issues = await call("issueListIssues", repo, pages="all")
old = [each["number"] for each in issues if each["title"].startswith("[v1]")]
for number in old:
    await call("issueEditIssue", {{**repo, "index": number, "body": {{"state": "closed"}}}})
len(old)"""
    answer = json.loads(model.run(code, "issueListIssues", "issueEditIssue"))
    assert (answer["answer"], answer["writes"][0]["count"]) == (OLD_ISSUES, OLD_ISSUES)


def count_run_states(model, facts):
    model.search("list flow runs")
    select = "count_by([].state_type)"
    (answer,) = model.turn(model.call("read_flow_runs", {}, pages="all", select=select))
    assert json.loads(answer) == facts["states"]


# Each job, with the options that it needs.
GITEA_JOBS = {
    "Count the labels of 140 issues": (count_labels, ()),
    "Export them as CSV": (export_csv, ("files",)),
    "Move a 2 MB file up twice, and down": (move_a_file, ("files",)),
    "Find and close 35 issues": (close_issues, ()),
    "Find the top label, by script": (top_label_by_script, ("code",)),
    "Find and close 35 issues, by script": (close_issues_by_script, ("code",)),
}


def measure_gitea(gitea, folder):
    """Each job's conversation, by its name."""
    facts, done = {"labels": fill_gitea(gitea), "folder": folder}, {}
    for name, (job, needs) in GITEA_JOBS.items():
        options = {key: {"files": folder, "code": True}[key] for key in needs}
        with apibelt.load(gitea.spec, auth=gitea.token, allow="write", **options) as api:
            job(done.setdefault(name, Conversation(api)), facts)
            closed = api.call("issueListIssues", REPO | {"state": "closed"}, pages="all").data
            for issue in closed:
                api.call(
                    "issueEditIssue", REPO | {"index": issue["number"], "body": {"state": "open"}}
                )
    return done


def measure_prefect(url):
    facts = {"states": fill_prefect(url, PREFECT_LOGIN)}
    with apibelt.load(f"{url}/openapi.json", base_url=url, auth=PREFECT_LOGIN) as api:
        count_run_states(model := Conversation(api), facts)
    return {"Count 450 Prefect runs by state": model}


async def fastmcp_characters(url):
    """FastMCP's count for the Prefect job, listing only the one tool, and by its code mode."""
    import httpx2
    from fastmcp import FastMCP
    from fastmcp.experimental.transforms.code_mode import CodeMode

    client = httpx2.AsyncClient(base_url=url, auth=PREFECT_LOGIN)
    document = (await client.get("/openapi.json")).json()
    server = FastMCP.from_openapi(document, client=client, validate_output=False)

    async def listed(names=None):
        tools = [each for each in await server.list_tools() if not names or each.name in names]
        return len(json.dumps([[each.name, each.description, each.parameters] for each in tools]))

    async def called(name, arguments):
        result = await server.call_tool(name, arguments)
        return len(name + json.dumps(arguments) + result.content[0].text)

    plain = await listed(["read_flow_runs"])
    plain += sum([await called("read_flow_runs", {"offset": start}) for start in (0, 200, 400)])
    server.add_transform(CodeMode())
    code = """counts = {}
for start in (0, 200, 400):
    for run in (await call_tool("read_flow_runs", {"offset": start}))["result"]:
        counts[run["state_type"]] = counts.get(run["state_type"], 0) + 1
return counts"""
    scripted = await listed() + await called("search", {"query": "list flow runs", "limit": 6})
    scripted += await called("get_schema", {"tools": ["read_flow_runs"]})
    return plain, scripted + await called("execute", {"code": code})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only-gitea", action="store_true")
    only_gitea, beside = parser.parse_args().only_gitea, ""
    with ExitStack() as stack:
        folder, home = (Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2))
        done = measure_gitea(stack.enter_context(gitea_server()), folder)
        if not only_gitea:
            url = stack.enter_context(prefect_server(home))
            done |= measure_prefect(url)
            plain, scripted = asyncio.run(fastmcp_characters(url))
            beside = f"FastMCP on the last job: {plain:,}, and {scripted:,} in its code mode."
    print("| Job | Turns | Characters |\n| --- | ---: | ---: |")
    for name, model in done.items():
        print(f"| {name} | {model.turns} | {model.characters:,} |")
    print(beside)


if __name__ == "__main__":
    main()
