"""Finds the files among checked arguments, and reads those whose content is written out."""

import base64
import hashlib
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

from apibelt.converters.responses.embedded import says_base64
from apibelt.converters.tools.signature import Signature
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject, JsonPath, dotted
from apibelt.core.types import File
from apibelt.openapi.schemas.navigate import FILE, Shape

_SOURCES = ("handle", "path", "text", "base64")


def files_in(
    holder: Any, signature: Signature, path: JsonPath = ()
) -> Iterator[tuple[JsonPath, Any]]:
    """The place and value of each file object among arguments, or of the `File` in its place."""
    for step, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, (dict, list, File)):
            where = (*path, step)
            if isinstance(value, File) or _is_file_object(value, where, signature, holder):
                yield where, value
            else:
                yield from files_in(value, signature, where)


def source_of(file: JsonObject, path: JsonPath) -> str:
    """Which key of a file object gives its content. An empty one beside it does not count."""
    given = [key for key in _SOURCES if key in file]
    sources = [key for key in given if file[key]] or [key for key in given if key in _SOURCES[2:]][
        :1
    ]
    if len(sources) != 1:
        raise Refusal(
            f"Nothing was sent: give the content of {dotted(path)} as a handle, a path, "
            "or either text or base64."
        )
    return sources[0]


def written_file(file: JsonObject, path: JsonPath) -> File:
    """The file of an object whose source is `text` or `base64`."""
    source = source_of(file, path)
    if source in ("handle", "path"):
        raise Refusal(f"Nothing was sent: no file was found for {dotted(path)}.{source}.")
    if source == "text":
        content = file["text"].encode()
    else:
        digits = "".join(file["base64"].rpartition(";base64,")[2].split()).rstrip("=")
        try:
            content = base64.b64decode(digits + "=" * (-len(digits) % 4), b"-_", validate=True)
        except ValueError:
            raise Refusal(f"Nothing was sent: {dotted(path)}.base64 is not valid base64.") from None
    filename, content_type = file.get("filename", ""), file.get("content_type", "")
    return File(filename, content_type, len(content), hashlib.sha256(content).hexdigest(), content)


def alphabet_at(path: JsonPath, arguments: Any, signature: Signature) -> bytes | None:
    """How the file at `path` is written as base64, if its document or a field beside it asks."""
    shape = signature.shape.at(path)
    is_asked = _is_text(shape) and says_base64(reduce(getitem, path[:-1], arguments))
    return shape.base64_alphabet or (b"+/" if is_asked else None)


def _is_text(shape: Shape) -> bool:
    return "string" in shape.types and "object" not in shape.types


def _is_file_object(value: Any, path: JsonPath, signature: Signature, holder: Any) -> bool:
    if not isinstance(value, dict) or not value.keys() <= FILE["properties"].keys():
        return False
    if not all(isinstance(each, str) for each in value.values()):
        return False
    shape, body = signature.shape.at(path), signature.body
    if shape.takes_file or (path[0] == "body" and says_base64(holder) and _is_text(shape)):
        return True
    # Some documents do not say which fields of a multipart form are files.
    is_part = path[0] == "body" and sum(isinstance(step, str) for step in path) == 2
    is_plain = "handle" in value or ("filename" in value and not value.keys().isdisjoint(_SOURCES))
    return bool(body and body.kind == "multipart" and is_part and is_plain and not shape.fields)
