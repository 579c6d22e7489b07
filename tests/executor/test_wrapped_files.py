"""Some APIs carry a file in a JSON field, beside a field that names its encoding."""

import base64

import pytest

from tests.support.documents import STRING, document, fields, operation

PNG = b"\x89PNG\r\n\x1a\n\0"
ENCODED = base64.b64encode(PNG).decode()
CONTENTS = document(
    {
        "GET /file": operation("get"),
        "PUT /file": operation("put", body=fields(content=STRING, format=STRING, encoding=STRING)),
    }
)


@pytest.fixture
def api(load, tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    return load(CONTENTS, files=tmp_path, allow="write")


@pytest.mark.parametrize("field", ["format", "encoding"])
def test_a_string_takes_a_file_when_the_field_beside_it_says_base64(field, api, server):
    assert not api.call("put", {"body": {field: "base64", "content": {"path": "a.png"}}}).is_error
    assert server.last.json == {field: "base64", "content": ENCODED}


@pytest.mark.parametrize("beside", [{}, {"format": "text"}, {"format": "base64", "encoding": []}])
def test_it_is_not_sent_without_that_field_or_with_another_mistake(beside, api, server):
    assert api.call("put", {"body": {**beside, "content": {"path": "a.png"}}}).is_error
    assert not server.seen
