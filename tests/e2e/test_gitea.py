import base64
import json

import pytest

import apibelt
from tests.support.documents import reply


@pytest.fixture(scope="module")
def api(gitea):
    with apibelt.load(gitea.spec, auth=gitea.token, allow="write") as toolbox:
        yield toolbox


def ask(api, name, **arguments):
    """One call as a model makes it. Returns the tool message's text."""
    (message,) = api.run(reply((name, arguments)))
    assert len(message["content"]) <= 16_000
    return message["content"]


def new_repository(api, name):
    created = json.loads(ask(api, "createCurrentUserRepo", body={"name": name, "auto_init": True}))
    assert created["full_name"] == f"demo/{name}"
    return {"owner": "demo", "repo": name}


def test_a_whole_job(api):
    repo = new_repository(api, "job")
    content = base64.b64encode("你好".encode()).decode()
    ask(api, "repoCreateFile", **repo, filepath="docs/a b.txt", body={"content": content})
    assert ask(api, "repoGetRawFile", **repo, filepath="docs/a b.txt") == "你好"

    titles = ["登录失败", "页面打不开"]
    api.run(reply(*(("issueCreateIssue", repo | {"body": {"title": each}}) for each in titles)))
    listed = api.call("issueListIssues", repo | {"state": "open"}).data
    assert {issue["number"]: issue["title"] for issue in listed} == dict(enumerate(titles, 1))

    file = {"filename": "日志.txt", "content_type": "text/plain", "text": "line one"}
    attached = ask(api, "issueCreateIssueAttachment", **repo, index=1, body={"attachment": file})
    assert (json.loads(attached)["name"], json.loads(attached)["size"]) == ("日志.txt", 8)

    bogus = api.call("issueListIssues", repo | {"state": "bogus"})
    assert (bogus.is_error, bogus.status) == (True, None)
    assert '"closed"' in bogus.content
    assert 'allow="all"' in ask(api, "repoDelete", **repo)
    assert api.call("repoGet", repo).status == 200


def test_messages_alone_lead_to_all_120_issues(api):
    repo = new_repository(api, "many")
    api.run(
        reply(*(("issueCreateIssue", repo | {"body": {"title": f"问题 {n}"}}) for n in range(120)))
    )

    numbers, totals, call = [], set(), ("issueListIssues", repo)
    while call:
        shown = json.loads(ask(api, call[0], **call[1]))
        shown = shown if isinstance(shown, dict) else {"data": shown}
        numbers += [issue["number"] for issue in shown["data"]]
        totals.add(shown.get("total"))
        call = "next_page" in shown and tuple(shown["next_page"].values())
    assert numbers == list(range(120, 0, -1))
    assert 120 in totals

    for arguments in (repo, repo | {"limit": 100}):
        everything = api.call("issueListIssues", arguments, pages=10)
        assert [issue["number"] for issue in everything.data] == numbers
        assert len(everything.content) <= 16_000
        assert "next_page" not in json.loads(everything.content)


def test_a_megabyte_file_stays_within_the_limit(api):
    repo = new_repository(api, "large") | {"filepath": "large.txt"}
    text = "0123456789abcde\n" * 65536
    ask(api, "repoCreateFile", **repo, body={"content": base64.b64encode(text.encode()).decode()})
    assert json.loads(ask(api, "repoGetContents", **repo))["content"]["file"]["size"] == len(text)
    shown = json.loads(ask(api, "repoGetRawFile", **repo))
    following = json.loads(ask(api, "read_result", **shown["read_result"]))
    assert text.startswith(shown["data"] + following["data"])
    assert api.call("repoGetRawFile", repo).data == text


def test_the_swagger_page_and_the_bare_address_lead_to_the_document(gitea):
    for address in (f"{gitea.url}/api/swagger", gitea.url):
        with apibelt.load(address, auth=(gitea.user, gitea.password)) as api:
            assert api.call("userGetCurrent").data["login"] == "demo"
            assert api.skipped == []


def test_a_bad_token_quotes_the_scheme(api):
    result = api.call("userGetCurrent", auth="not-the-token")
    assert result.status == 401
    assert "prepended with" in result.content
