"""Seeded random tests: an independent decoder reads our requests, and no document breaks us."""

import contextlib
import copy
import itertools
import json
import random
from urllib.parse import unquote

import pytest
from openapi_core import OpenAPI
from openapi_core.testing import MockRequest
from werkzeug.datastructures import Headers, ImmutableMultiDict
from werkzeug.http import parse_cookie

import apibelt
from apibelt.converters import formats
from tests.support.documents import INTEGER, STRING, document, fields, operation, parameter, ref
from tests.support.provider_rules import violations

SHAPES = {
    "string": STRING,
    "integer": INTEGER,
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "strings": {"type": "array", "items": STRING},
    "integers": {"type": "array", "items": INTEGER},
    "object": fields("r", "g", r=INTEGER, g=STRING),
}
STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}


def is_decodable(where, style, explode, shape):
    """Whether the specification defines the case, and openapi-core can read it."""
    is_scalar = SHAPES[shape]["type"] not in ("array", "object")
    if style == "deepObject":
        return explode and shape == "object"
    if style.endswith("Delimited"):
        return not explode and not is_scalar
    if style == "form" and explode:
        return is_scalar or (where == "query" and shape != "object")
    return True


CASES = [
    (where, style, explode, shape)
    for where, styles in STYLES.items()
    for style, explode, shape in itertools.product(styles, (False, True), SHAPES)
    if is_decodable(where, style, explode, shape)
]


def random_value(schema, alphabet, chance):
    return {
        "string": lambda: "".join(chance.choices(alphabet, k=chance.randint(1, 8))),
        "integer": lambda: chance.randint(-(10**20), 10**20),
        "number": lambda: round(chance.uniform(-1000, 1000), 3),
        "boolean": lambda: chance.random() < 0.5,
        "array": lambda: [
            random_value(schema["items"], alphabet, chance) for _ in range(chance.randint(1, 4))
        ],
        "object": lambda: {
            name: random_value(field, alphabet, chance)
            for name, field in schema["properties"].items()
        },
    }[schema["type"]]()


def alphabet_for(where, style, shape):
    """A decoder that unescapes before it splits cannot tell a delimiter from data."""
    if where in ("header", "cookie") or style == "spaceDelimited":
        return "abXY09_-~"
    return "abXY09_-~&+%?#é特" + (" ,=|;" if shape == "string" and style != "matrix" else "")


def decoded(contract, seen, style):
    """openapi-core wants spaces still escaped, and a path variable named as in a URI template."""
    space = "%20" if style == "spaceDelimited" else " "
    query = [(name, text.replace(" ", space)) for name, text in seen.query]
    in_path = unquote(seen.path.rpartition("/")[2])
    request = MockRequest("http://host", "get", seen.path, path_pattern="/things/{v}")
    request.parameters.query = ImmutableMultiDict(query)
    request.parameters.header = Headers(seen.headers.items())
    request.parameters.cookie = parse_cookie(seen.headers.get("cookie", ""))
    request.parameters.path = dict.fromkeys(("v", ".v", ".v*", ";v", ";v*"), in_path)
    result = contract.unmarshal_request(request)
    assert not result.errors
    return result.parameters


@pytest.mark.parametrize(("where", "style", "explode", "shape"), CASES)
def test_openapi_core_reads_back_what_was_sent(where, style, explode, shape, load, server):
    declared = [parameter("v", where, SHAPES[shape], style=style, explode=explode)]
    declared += [parameter("v", "path", schema=STRING | {"default": "x"})] * (where != "path")
    spec = document({"GET /things/{v}": operation("get", *declared)})
    api, contract = load(spec), OpenAPI.from_dict(spec)
    chance = random.Random(f"{where} {style} {explode} {shape}")
    for _ in range(8):
        value = random_value(SHAPES[shape], alphabet_for(where, style, shape), chance)
        result = api.call("get", {"v" if where == "path" else f"v_{where}": value})
        assert not result.is_error, result.content
        assert getattr(decoded(contract, server.last, style), where)["v"] == value


PET = fields(
    "name",
    "kind",
    id=INTEGER | {"readOnly": True},
    name={"type": "string", "pattern": "^\\w+$", "maxLength": 9, "description": "Its name."},
    kind={"type": "string", "enum": ["cat", "dog"], "default": "cat", "xml": {"attribute": True}},
    friends={"type": "array", "items": ref("Pet"), "minItems": 0, "xml": {"wrapped": True}},
    age={"oneOf": [{"type": "number", "minimum": 0}, STRING], "nullable": True, "example": 3},
)
COMPONENTS = {
    "schemas": {
        "Pet": PET | {"discriminator": {"propertyName": "kind", "mapping": {"cat": "Cat"}}},
        "Cat": {"allOf": [ref("Pet"), fields(lives=INTEGER) | {"additionalProperties": False}]},
    },
    "parameters": {"Id": parameter("id", "path", INTEGER, example=1)},
    "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}},
}
ID = {"$ref": "#/components/parameters/Id"}
FILTER = parameter("f", schema=fields(a=STRING), style="deepObject", description="A filter.")
UPLOAD = fields(file={"type": "string", "format": "binary"}, pet=ref("Pet"))
MODERN = document(
    {
        "GET /pets/{id}": operation("get", ID, FILTER, parameter("h", "header"), tags=["pets"]),
        "PUT /pets/{id}": operation("put", ID, body=ref("Pet"), summary="Save a pet"),
        "POST /pets/{id}": operation("post", ID, body=UPLOAD, media="multipart/form-data"),
        "PATCH /pets/{id}": operation("patch", ID, body=ref("Cat"), media="application/xml"),
    },
    components=COMPONENTS,
    security=[{"key": []}],
    servers=[{"url": "http://127.0.0.1/{v}", "variables": {"v": {"default": "v1"}}}],
)
FORM_FIELD = {"name": "f", "in": "formData", "type": "array", "items": STRING}
SWAGGER = document(
    {
        "PUT /pets/{id}": operation("put", ID, {"name": "b", "in": "body", "schema": ref("Pet")}),
        "POST /pets/{id}": operation("post", ID, FORM_FIELD | {"collectionFormat": "pipes"}),
    },
    "2.0",
    components=COMPONENTS,
    consumes=["application/json"],
    produces=["application/json"],
)
PET_VALUE = {"name": "Tom", "kind": "CAT", "age": None, "friends": [{"name": "A", "kind": "dog"}]}
ARGUMENTS = (
    {"id": 1},
    {"id": "1", "f": {"a": "b"}, "h": "x"},
    {"id": 1, "body": PET_VALUE},
    {"id": 1, "body": {"file": {"text": "x"}, "pet": PET_VALUE, "f": ["a"]}},
)
ODD_VALUES = (
    *(None, True, False, 0, -1, 1.5, 10**30, 1e308, "", "x", "(", "{", "\n", "é" * 70, "#", "*/*"),
    *([], {}, [None], [[]], [{}], {"": {}}, ["a", 1], "object", "array", "file", "body", "path"),
    *({"$ref": "#"}, {"$ref": "#/nowhere"}, {"$ref": "#/paths"}, ref("Pet"), [ref("Cat")]),
)
KEYWORDS = (
    *("$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "items", "prefixItems", "enum"),
    *("const", "type", "required", "properties", "patternProperties", "additionalProperties"),
    *("dependentSchemas", "dependentRequired", "contains", "propertyNames", "default", "xml"),
    *("multipleOf", "maximum", "minLength", "content", "encoding", "style", "examples", "$id"),
    *("schema", "requestBody", "parameters", "format", "pattern", "discriminator", "nullable"),
)


def places_in(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places_in(child)


def mutated(spec, chance):
    spec = json.loads(json.dumps(spec))
    for _ in range(chance.randint(1, 6)):
        places = list(places_in(spec))
        (holder, key), (other, other_key) = chance.choice(places), chance.choice(places)
        value = copy.deepcopy(chance.choice([other[other_key], chance.choice(ODD_VALUES)]))
        move = chance.choice(["replace", "add", "add", "rename", "delete"])
        if move == "delete":
            del holder[key]
        elif move == "replace" or isinstance(holder, list):
            holder[key] = value
        elif move == "add":
            holder[chance.choice(KEYWORDS)] = value
        else:
            holder[str(chance.choice(ODD_VALUES))] = holder.pop(key)
    return spec


def use_fully(api):
    assert all(skipped.reason for skipped in api.skipped)
    for name, strict in itertools.product(formats.NAMES, (False, True)):
        assert not violations(name, api.tools(name, mode="all", strict=strict), strict=strict)
    api.search("save a pet")
    for tool, arguments in itertools.product(api, ARGUMENTS):
        content = api.call(tool.name, arguments).content
        assert "unexpectedly" not in content and "could not be read" not in content, content


@pytest.mark.parametrize("seed", range(10))
def test_mutated_documents_give_tools_or_an_error(seed, server):
    chance, loaded = random.Random(seed), 0
    for _ in range(15):
        spec = mutated(chance.choice([MODERN, MODERN, SWAGGER]), chance)
        spec["x-padding"] = "x" * 10**6 * (seed % 2)  # a large document is decoded in pieces
        with (
            contextlib.suppress(apibelt.Error),
            apibelt.load(spec, base_url=server.url, allow="all", retries=0) as api,
        ):
            use_fully(api)
            loaded += 1
    assert loaded and server.seen


def definitions_of(spec):
    try:
        with apibelt.load(spec, base_url="http://127.0.0.1") as api:
            return api.tools(mode="all"), len(api.skipped)
    except apibelt.Error as error:
        return str(error)


@pytest.mark.parametrize("seed", range(5))
def test_a_document_means_the_same_when_it_is_decoded_in_pieces(seed):
    chance = random.Random(seed)
    for _ in range(30):
        spec = mutated(chance.choice([MODERN, SWAGGER]), chance)
        assert definitions_of(spec | {"x-padding": "x" * 10**6}) == definitions_of(spec)


def linked_schemas(chance, count):
    """They share parts, loop, and are often too large to be shown whole."""

    def field():
        target = ref(f"S{chance.randrange(count)}")
        said = {"description": "Some words, " * chance.randint(1, 12)}
        scalars = [STRING | said, INTEGER, {"enum": list(range(50))}, STRING | {"pattern": "^a"}]
        links = [target, {"type": "array", "items": target}, {"allOf": [target, said]}]
        return chance.choice(links if chance.random() < 0.15 else scalars)

    sizes = [chance.randint(1, 25) for _ in range(count)]
    return {
        f"S{number}": fields("f0", **{f"f{n}": field() for n in range(size)})
        for number, size in enumerate(sizes)
    }


@pytest.mark.parametrize("seed", range(20))
def test_a_definition_does_not_depend_on_those_written_before_it(seed, load):
    schemas = linked_schemas(random.Random(seed), 12)
    operations = {f"PUT /{name}": operation(name, body=ref(name)) for name in schemas}
    spec = document(operations, components={"schemas": schemas})
    together = {tool.name: tool.parameters for tool in load(spec)}
    assert together == {name: load(spec).tool(name).parameters for name in schemas}
