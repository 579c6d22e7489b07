"""Small documents, each with one call and the request that must reach the server.

The cases come from the specifications and from public bug reports against other tools, which
each one names. The expected values are model-labelled.
"""

import base64
import json
import re
from operator import itemgetter
from pathlib import Path
from urllib.parse import parse_qsl

import httpx2
import pytest
from jsonschema import Draft202012Validator

from tests.support.servers import Reply

CASES = json.loads((Path(__file__).parents[1] / "data" / "wire.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("own_client", [False, True], ids=["default", "httpx2"])
@pytest.mark.parametrize("case", CASES, ids=itemgetter("id"))
def test_request_is_exact(case, own_client, load, server, tmp_path):
    text = case.get("spec_text") or json.dumps(case["spec"])
    for name, content in {"spec": text, **case.get("files", {})}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        content = content.replace("{BASE}", server.url).replace("{HOST}", server.host)
        (tmp_path / name).write_text(content, encoding="utf-8")
    if answer := case.get("response"):
        body = answer.get("body") or base64.b64decode(answer["body_base64"])
        server.answer = Reply(body, answer["status"], answer["headers"])
    options = {"auth": case.get("auth"), "client": httpx2.Client() if own_client else None}
    api = load(tmp_path / "spec", base_url=None, allow="all", **options)

    check_definitions(api.tools(mode="all")[:-1], case.get("tool"), case["expect"])
    if "tool" in case:
        result = api.call(case["tool"], case["arguments"])
        check_result(result, case["expect"])
        assert len(server.seen) == (0 if case["expect"].get("no_request") else 1)
        for seen in server.seen:
            check_request(seen, case["expect"])


def check_definitions(definitions, tool, expect):
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in definitions}
    assert len(schemas) == len(definitions) == expect.get("tool_count", len(definitions))
    for name, schema in schemas.items():
        assert re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name)
        Draft202012Validator.check_schema(schema)
    for arguments in expect.get("schema_accepts", []):
        Draft202012Validator(schemas[tool]).validate(arguments)
    for arguments in expect.get("schema_rejects", []):
        assert not Draft202012Validator(schemas[tool]).is_valid(arguments)
    for name in expect.get("schema_lacks", []):
        assert name not in schemas[tool]["properties"]


def check_result(result, expect):
    assert result.is_error == expect.get("is_error", False), result.content
    assert all(text in result.content for text in expect.get("content_contains", []))
    assert not any(text in result.content for text in expect.get("content_lacks", []))


def check_request(seen, expect):
    actual = {
        "method": lambda: seen.method,
        "path": lambda: seen.path,
        "json": lambda: seen.json,
        "text": seen.body.decode,
        "no_body": lambda: not seen.body,
    }
    for key in actual.keys() & expect.keys():
        assert actual[key]() == expect[key]
    for key, pairs in (("query", seen.query), ("form", parse_qsl(seen.body.decode("latin-1")))):
        if key in expect:
            assert sorted(pairs, key=itemgetter(0)) == sorted(
                map(tuple, expect[key]), key=itemgetter(0)
            )
    for name, value in expect.get("headers", {}).items():
        assert seen.headers.get_all(name) == [value]
    assert not any(name in seen.headers for name in expect.get("absent_headers", []))
    if "multipart" in expect:
        for part, wanted in zip(seen.parts, expect["multipart"], strict=True):
            assert part.get_param("name", header="content-disposition") == wanted["name"]
            assert part.get_filename() == wanted.get("filename")
            assert part.get_payload(decode=True).decode() == wanted["text"]
            assert part["content-type"] == wanted.get("content_type")
