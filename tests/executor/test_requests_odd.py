"""Requests for documents that say something unusual."""

import pytest

from tests.support.documents import INTEGER, STRING, document, fields, operation, parameter, ref

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
BINARY = {"type": "string", "format": "binary"}


@pytest.fixture
def send(load, server):
    """Calls the one operation. Returns what arrived, or None if the call was refused."""

    def call(node, arguments, route="POST /a", version="3.1.0", auth=None, **components):
        api = load(document({route: node}, version, components=components), allow="all", auth=auth)
        return None if api.call(node["operationId"], arguments).is_error else server.last

    return call


def posting(body, media="application/json", **encoding):
    return operation("a", requestBody={"content": {media: {"schema": body, "encoding": encoding}}})


def test_a_key_that_is_demanded_as_a_parameter_is_sent_though_security_omits_it(send):
    schemes = {name: {"type": "apiKey", "in": "header", "name": name} for name in ("key", "app")}
    free = parameter("f", schema={"type": "object"})
    node = operation("a", parameter("app", "header", required=True), free, security=[{"key": []}])
    seen = send(node, {"f": {"key": "x"}}, auth={"key": "1", "app": "2"}, securitySchemes=schemes)
    assert (seen.headers["key"], seen.headers["app"], seen.params) == ("1", "2", {"key": "x"})


@pytest.mark.parametrize(("path", "value"), [("{+p}", "/"), ("{p}", [None]), ("{p}", {"a": None})])
def test_a_path_value_cannot_come_to_nothing(path, value, send):
    assert (
        send(operation("a", parameter("p", "path", {})), {"p": value}, f"DELETE /a/{path}") is None
    )


def test_required_media_type_parameters_are_sent_unasked(send):
    headers = [
        parameter(name, "header", STRING | {"default": f"application/{name}+json"}, required=True)
        for name in ("Accept", "Content-Type")
    ]
    seen = send(operation("a", *headers, body=fields()), {"body": {}})
    assert seen.headers.get_all("accept") == ["application/Accept+json"]
    assert seen.headers.get_all("content-type") == ["application/Content-Type+json"]


@pytest.mark.parametrize(
    ("media", "sent"),
    [("application/octet-stream", "application/json"), ("application/json-rpc",) * 2],
)
def test_an_object_under_a_binary_type_keeps_its_fields(media, sent, send):
    seen = send(posting(fields(n=INTEGER), media), {"body": {"n": 1}})
    assert (seen.json, seen.headers["content-type"]) == ({"n": 1}, sent)


def test_nested_collection_formats(send):
    rows = {
        "type": "array",
        "collectionFormat": "pipes",
        "items": {"type": "array", "items": INTEGER},
    }
    node = operation("a", {"name": "m", "in": "query", **rows})
    assert send(node, {"m": [[1, 2], [3]]}, version="2.0").params == {"m": "1,2|3"}


MARKED = fields(id=INTEGER | {"xml": {"attribute": True}})


@pytest.mark.parametrize(
    ("schema", "body", "xml"),
    [
        (fields(a=fields(b=STRING), c=STRING), {"a": {"b": "1"}}, "<root><a><b>1</b></a></root>"),
        (ref("New"), {"id": 1}, '<New id="1"></New>'),
        (
            fields(a=STRING, k={"anyOf": [ref("Old"), {"type": "null"}]}),
            {"k": {"id": 1}},
            '<root><k id="1"></k></root>',
        ),
        (
            fields(a=STRING, k=fields(b=STRING) | {"xml": {"nodeType": "none"}}),
            {"k": {"b": "1"}},
            "<root><b>1</b></root>",
        ),
    ],
)
def test_xml_roots_and_hints(schema, body, xml, send):
    schemas = {"Old": MARKED, "New": {"allOf": [ref("Old")]}}
    seen = send(posting(schema, "application/xml"), {"body": body}, schemas=schemas)
    assert seen.body.decode().endswith(f"?>\n{xml}")


@pytest.mark.parametrize(
    ("field", "media", "value", "content"),
    [
        (
            fields(filename=STRING, text=STRING),
            "application/json",
            {"filename": "a", "text": "b"},
            b'{"filename":"a","text":"b"}',
        ),
        (fields(n=INTEGER), "application/xml", {"n": 1}, b"<x><n>1</n></x>"),
        (STRING | {"contentEncoding": "base64"}, "image/png", "aGk=", b"aGk="),
    ],
)
def test_a_part_is_written_as_its_encoding_says(field, media, value, content, send):
    (part,) = send(
        posting(fields(x=field), MULTIPART, x={"contentType": media}), {"body": {"x": value}}
    ).parts
    assert (part["content-type"], part.get_filename()) == (media, None)
    assert part.get_payload(decode=True).endswith(content)


def test_undeclared_parts_can_be_files(send):
    node = posting({"type": "object", "additionalProperties": BINARY}, MULTIPART)
    (part,) = send(node, {"body": {"x": {"text": "hi"}}}).parts
    assert (part.get_filename(), part.get_payload()) == ("x", "hi")


def test_text_in_a_form_stays_text(send):
    body = fields(a=STRING | {"contentMediaType": "text/html"}, b={"type": "array"})
    node = posting(body, FORM, b={"contentType": "text/plain"})
    assert send(node, {"body": {"a": "<b>", "b": ["x", "y"]}}).body == b"a=%3Cb%3E&b=x&b=y"


def tagged(**mapping):
    discriminator = {
        "propertyName": "k",
        "mapping": {key: ref(name)["$ref"] for key, name in mapping.items()},
    }
    return {"oneOf": [ref(name) for name in mapping.values()], "discriminator": discriminator}


SCHEMAS = {
    "Numbered": fields(k=INTEGER),
    "Feline": fields(k={"enum": ["cat", "lion"]}),
    "Pet": fields(k=STRING) | {"discriminator": {"propertyName": "k"}},
    "Cat": {"allOf": [ref("Pet"), fields(lives=INTEGER)]},
    "Fixed": STRING | {"readOnly": True},
}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (tagged(**{"1": "Numbered"}), {"k": 1}, {"k": 2}),
        (tagged(cat="Feline"), {"k": "lion"}, {"k": "dog"}),
        (ref("Pet"), {"k": "kitten", "lives": "many"}, {"k": "Cat", "lives": "many"}),
        (fields("a", a=ref("Fixed") | {"readOnly": False}), {"a": "x"}, {}),
        (STRING | {"not": {"format": "email"}}, "x", 1),
        ({"prefixItems": [INTEGER], "items": False}, [1], [1, 2]),
        ({"const": 1, "enum": [1, 2]}, 1, 2),
        ({"allOf": [STRING | {"pattern": "^a"}, {"pattern": "z$"}]}, "az", "bz"),
    ],
)
def test_schemas_keep_their_meaning(schema, good, bad, send):
    assert send(posting(schema), {"body": good}, schemas=SCHEMAS).json == good
    assert send(posting(schema), {"body": bad}, schemas=SCHEMAS) is None


@pytest.mark.parametrize(
    "schema",
    [
        fields(a=STRING, n={"items": STRING}),
        {
            "oneOf": [
                fields("a", a=STRING, n=STRING),
                fields("a", "n", a=INTEGER, n={"type": "null"}),
            ]
        },
    ],
)
def test_a_null_that_strict_mode_offers_means_absent(schema, send):
    assert send(posting(schema), {"body": {"a": "x", "n": None}}).json == {"a": "x"}


def test_a_yaml_number_under_a_string_type_keeps_its_spelling(load, server, tmp_path):
    (tmp_path / "a.yaml").write_text("""
openapi: 3.0.0
paths:
  /a:
    get:
      parameters:
        - {name: v, in: query, required: true, schema: {type: string, default: 2.10}}
        - {name: n, in: query, schema: {type: number, enum: [1.50], maximum: 9.90}}
""")
    load(tmp_path / "a.yaml").call("get_a", {"n": 1.5})
    assert server.last.params == {"v": "2.10", "n": "1.5"}


def test_a_file_in_a_form_model_makes_the_form_multipart(load, server):
    upload = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
    post = operation("post", body=fields(f=upload), media="application/x-www-form-urlencoded")
    load(document({"POST /": post}), allow="all").call("post", {"body": {"f": {"text": "x"}}})
    assert server.last.headers["content-type"].startswith("multipart/form-data")


def test_a_file_goes_as_bytes_where_json_is_listed_too(load, server):
    body = {"name": "b", "in": "body", "schema": {"type": "string", "format": "binary"}}
    post = operation("post", body, consumes=["application/json", "application/octet-stream"])
    load(document({"POST /": post}, "2.0"), allow="all").call("post", {"body": {"base64": "AAE="}})
    assert server.last.body == b"\0\1"


def test_csv_is_asked_for_as_text(load, server):
    post = operation("post", body={"type": "array", "items": fields(a=STRING)}, media="text/csv")
    api = load(document({"POST /": post}), allow="all")
    assert "columns: a" in api.tool("post").parameters["properties"]["body"]["description"]
    api.call("post", {"body": "a\nx"})
    assert server.last.body == b"a\nx"


def test_googles_resource_names_keep_their_slashes(load, server):
    paths = {"GET /v1/{topic}:peek": operation("peek"), "GET /v1/files/{id}": operation("file")}
    api = load(document(paths, servers=[{"url": "https://pubsub.googleapis.com/"}]))
    api.call("peek", {"topic": "projects/p/topics/t"})
    api.call("file", {"id": "a/b"})
    assert api.call("peek", {"topic": "projects/../x"}).is_error
    assert [seen.target for seen in server.seen] == [
        "/v1/projects/p/topics/t:peek",
        "/v1/files/a%2Fb",
    ]


def test_an_object_listed_only_under_upload_types_goes_as_json(load, server):
    content = {f"message/{name}": {"schema": fields(raw=STRING)} for name in ("imdn+xml", "rfc822")}
    api = load(
        document({"POST /": operation("send", requestBody={"content": content})}), allow="all"
    )
    api.call("send", {"body": {"raw": "x"}})
    assert server.last.json == {"raw": "x"}


def test_a_multipart_body_that_is_only_a_file_is_a_form_all_the_same(load, server):
    post = operation("post", body=STRING | {"format": "binary"}, media="multipart/form-data")
    load(document({"POST /": post}), allow="all").call("post", {"body": {"file": {"text": "x"}}})
    assert "boundary=" in server.last.headers["content-type"]
    assert b'name="file"; filename=' in server.last.body


def test_a_merge_patch_says_what_it_does_to_lists_and_a_port_may_be_a_number(load, server):
    body = fields(port=STRING | {"format": "int-or-string"})
    patch = operation("patch", body=body, media="application/merge-patch+json")
    api = load(document({"PATCH /": patch}), allow="all")
    assert "whole list" in api.tool("patch").parameters["properties"]["body"]["description"]
    api.call("patch", {"body": {"port": 80}})
    assert server.last.json == {"port": 80}
