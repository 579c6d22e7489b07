"""Bytes, paths and decimals that Python code gives, and the files that functions take."""

from decimal import Decimal
from pathlib import Path

import pydantic
import pytest

import apibelt
from tests.support.documents import STRING, contents, document, fields, operation, reply

CONTENT = b"\xff\x00hi"


@pytest.fixture
def post(load):
    def make(body, media="application/json", **options):
        spec = document({"POST /": operation("a", body=body, media=media)})
        return load(spec, allow="all", **options)

    return make


@pytest.fixture
def api(tmp_path):
    (tmp_path / "a.bin").write_bytes(CONTENT)
    with apibelt.Toolbox(allow="all", files=tmp_path) as toolbox:
        yield toolbox


@pytest.mark.parametrize("kind", [bytes, pydantic.Base64Bytes, pydantic.Base64UrlBytes])
def test_a_function_takes_a_file_in_every_form(kind, api, tmp_path):
    @api.register
    def digest(data: kind, more: list[kind] | None = None) -> list:
        return [each.hex() for each in [data, *(more or [])]]

    handle = api.attach(CONTENT)
    forms = [CONTENT, tmp_path / "a.bin", {"path": "a.bin"}, {"handle": handle}]
    for form in [*forms, {"base64": "/wBoaQ=="}, bytearray(CONTENT)]:
        assert api.call("digest", {"data": form, "more": (form,)}).data == [CONTENT.hex()] * 2
    wrapped = reply(("call_tool", {"name": "digest", "arguments": {"data": {"path": "a.bin"}}}))
    assert contents(api.run(wrapped)) == [f'["{CONTENT.hex()}"]']


def test_text_for_bytes_stays_text_even_if_it_looks_like_a_file(api):
    @api.register
    def echo(data: bytes) -> str:
        return data.decode()

    assert '"handle"' in str(api.tool("echo").parameters).replace("'", '"')
    assert api.call("echo", {"data": '{"path": "a.bin"}'}).data == '{"path": "a.bin"}'


def test_the_approver_of_a_function_sees_a_files_digest_and_not_its_content():
    asked = []
    with apibelt.Toolbox(approve=asked.append) as api:

        @api.register
        def keep(data: bytes) -> None: ...

        api.call("keep", {"data": CONTENT})
    assert asked[0].arguments["data"].keys() == {"filename", "content_type", "size", "sha256"}


def test_a_function_gets_a_path_as_a_path(api):
    @api.register
    def suffix(path: Path) -> str:
        return path.suffix

    assert api.call("suffix", {"path": Path("no/such.txt")}).data == ".txt"


def test_an_endpoints_model_checks_the_content_of_a_file(api, server):
    class Picture(pydantic.BaseModel):
        data: pydantic.Base64Bytes

    api.register("POST", server.url, Picture, name="a")
    assert not api.call("a", {"body": {"data": {"path": "a.bin"}}}).is_error
    assert server.last.json == {"data": "/wBoaQ=="}


@pytest.mark.parametrize("body", [fields(s=STRING), {"type": "object"}])
def test_where_no_file_is_taken_bytes_are_base64_and_a_path_is_refused(body, post, server):
    api = post(body)
    assert "body.s does not take a file" in api.call("a", {"body": {"s": Path("a")}}).content
    api.call("a", {"body": {"s": b"abc"}})
    assert [seen.json for seen in server.seen] == [{"s": "YWJj"}]


@pytest.mark.parametrize("media", ["text/csv", "application/xml", "application/x-ndjson"])
def test_a_body_of_text_takes_a_file(media, post, server, tmp_path):
    (tmp_path / "rows").write_bytes(b"a,b\r\n")
    api = post(STRING, media, files=tmp_path)
    for given in (b"a,b\r\n", {"path": "rows"}):
        assert not api.call("a", {"body": given}).is_error
        assert (server.last.body, server.last.headers["content-type"]) == (b"a,b\r\n", media)


def test_a_part_that_is_only_called_a_string_takes_a_file(post, server, tmp_path):
    (tmp_path / "a.bin").write_bytes(CONTENT)
    api = post(fields(upload=STRING), "multipart/form-data", files=tmp_path)
    api.call("a", {"body": {"upload": {"path": "a.bin"}}})
    assert [(part.get_filename(), part.get_content()) for part in server.last.parts] == [
        ("a.bin", CONTENT)
    ]


def test_a_decimal_is_text_or_a_number_as_its_field_asks(post, server):
    api = post(fields(price=STRING, rate={"type": "number"}))
    api.call("a", {"body": {"price": Decimal("10.00"), "rate": Decimal("0.25")}})
    assert server.last.body == b'{"price":"10.00","rate":0.25}'
