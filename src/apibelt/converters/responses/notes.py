"""A response as data, with the remarks that a model needs beside it."""

import re
from typing import Any
from urllib.parse import urlsplit

from apibelt.converters.responses.decode import Decoded, decode
from apibelt.core import json
from apibelt.core.secrets import Secrets
from apibelt.core.text import clip, shorten
from apibelt.net.models import Response, retry_after, status_text
from apibelt.openapi.document import Operation

# What a response without a body can still tell.
_TELLING_HEADERS = ("allow", "content-type", "content-length", "etag", "last-modified")


def read_response(response: Response, method: str, secrets: Secrets) -> Decoded:
    """Secrets are masked first, before a `select` could take one apart."""
    headers, is_error = response.headers, response.is_error
    if response.body:
        content_type = headers.get("content-type", "")
        reading = decode(
            response.body, content_type, is_error=is_error, is_complete=response.is_complete
        )
        reading.data = masked(reading.data, secrets)
    elif is_error:
        reading = Decoded(None)
    else:
        names = ("location", *(_TELLING_HEADERS if method in ("HEAD", "OPTIONS") else ()))
        said = [f"{name.title()}: {headers[name]}" for name in names if name in headers]
        reading = Decoded(None, "\n".join([status_text(response.status), *said]))
    reading.readable = reading.readable and secrets.mask(reading.readable)
    if is_error:
        reading.notes["error"] = status_text(response.status)
        if (wait := retry_after(response)) is not None:
            reading.notes["retry_after_seconds"] = round(wait)
    if "location" in headers and (is_error or (response.body and response.status in (202, 303))):
        reading.notes["location"] = clip(secrets.mask(headers["location"]), 1000)
    if not response.is_complete:
        reading.notes["incomplete"] = "The stream had not ended. This is what arrived in time."
    return reading


def masked(data: Any, secrets: Secrets) -> Any:
    is_exposed = secrets and secrets.occur_in(
        data if isinstance(data, bytes) else json.encode(data)
    )
    return secrets.mask_data(data) if is_exposed else data


def hint(status: int, operation: Operation, base_url: str | None, has_credentials: bool) -> str:
    """What most likely causes a failure that is the set-up's fault rather than the model's."""
    if status == 401:
        alternatives = operation.security or [tuple(operation.document.schemes.values())]
        said = {
            each.name: shorten(each.description, 300)
            for together in alternatives
            for each in together
        }
        quotes = "; ".join(f"{name}: {text}" if text else name for name, text in said.items())
        cause = "The credential was not accepted." if has_credentials else "No auth was given."
        schemes = (each for together in alternatives for each in together)
        if has_credentials and any(
            each.parameter == "Authorization" and not each.prefix for each in schemes
        ):
            cause += ' If it needs a prefix, give that too: auth="Bearer ...".'
        return clip(f"{cause} The API accepts {quotes}" if quotes else cause, 1000)
    if status == 404 and base_url and operation.servers:
        path = re.sub(r"^(\w+:)?//[^/]*", "", operation.servers[0]).rstrip("/")
        if path.startswith("/") and "{" not in path and not urlsplit(base_url).path.strip("/"):
            return f"The document's base path is {clip(path, 200)}, which base_url lacks."
    return ""
