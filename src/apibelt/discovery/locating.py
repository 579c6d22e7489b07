"""Finds the document behind a service's address or its documentation page."""

import html
import re
from urllib.parse import urlsplit

from apibelt.core.links import linked
from apibelt.core.messages import origin_of, shown
from apibelt.discovery.shelf import Held, Shelf, Unreadable
from apibelt.net.http import resolve_link

_USUAL_PATHS = (
    "openapi.json openapi.yaml swagger.json swagger.yaml v3/api-docs v2/api-docs "
    "swagger/v1/swagger.json openapi/v1.json swagger.v1.json api/openapi.json api/swagger.json "
    "api-docs api-json api/schema/ swagger/doc.json q/openapi apispec_1.json spec.json openapi "
    ".well-known/openapi.json .well-known/api-catalog docs"
).split()
_MAX_TRIES = 45
_VERSION_KEYS = [re.compile(key + rb"""["']?\s*:\s*["']?\d""") for key in (b"openapi", b"swagger")]
_MARKUP_OR_SCRIPT = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<|window\b|//|/\*|\(?function\b|var |const )"
)
_DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")
# How Swagger UI, Redoc, Scalar, RapiDoc and Stoplight Elements are told where the document is.
_POINTER = re.compile(
    r"""(?:url|data-source|configUrl|Redoc\.init\()["']?\s*[:=]?\s*["'`]([^"'`<>\s]{1,500})["'`]""",
    re.IGNORECASE,
)
_LINK_TAG = re.compile(r"<(?:link|a)\b[^<>]*\brel=[\"']?(?:service-desc|api-catalog)[^<>]*>", re.I)
_HREF = re.compile(r"""href=["']?([^"'\s>]+)""")
_QUOTED_FILE = re.compile(
    r"""["']([^"'<>\s]{1,500}(?:\.json|\.ya?ml|(?:initializer|ui-init|/index)\.js))["']"""
)


def looks_like_openapi(data: bytes) -> bool:
    return not _MARKUP_OR_SCRIPT.match(data) and any(key.search(data) for key in _VERSION_KEYS)


def looks_like_catalog(data: bytes) -> bool:
    return b'"linkset"' in data[:2000] and not _MARKUP_OR_SCRIPT.match(data)


async def locate(url: str, shelf: Shelf, *, public_only: bool = False) -> str:
    """The URL of an OpenAPI document or an API catalogue on `url`'s origin."""
    names_file = urlsplit(url).path.lower().endswith(_DOCUMENT_SUFFIXES)
    tried: dict[str, str] = {}
    pointers, origins = [url], {origin_of(url)}
    base = url.partition("?")[0].rstrip("/")
    guesses = [
        resolve_link(start, path)
        for start in (f"{base}/", resolve_link(url, "/"))
        for path in _USUAL_PATHS
    ]
    while (pointers or (guesses and not names_file)) and len(tried) < _MAX_TRIES:
        candidate = (pointers or guesses).pop(0)
        if candidate in tried or origin_of(candidate) not in origins:
            continue
        try:
            held = await shelf.read(candidate, public_only=public_only, pinned=candidate != url)
        except Unreadable as error:
            if candidate == url and (names_file or error.status is None):
                raise
            tried[candidate] = str(error.status or error)
            continue
        is_page = _MARKUP_OR_SCRIPT.match(held.data)
        if (
            looks_like_openapi(held.data)
            or looks_like_catalog(held.data)
            or (names_file and not is_page)
        ):
            return candidate
        tried[candidate] = "a web page" if is_page else "not OpenAPI"
        origins.add(origin_of(held.url))
        pointers += _pointers_in(held)
    raise Unreadable(_what_was_tried(tried), 401 if {"401", "403"} & {*tried.values()} else None)


def _pointers_in(held: Held) -> list[str]:
    text = html.unescape(held.data[:1_000_000].decode(errors="replace")).replace("\\/", "/")
    header = held.headers.get("link", "")
    found = [linked(header, "service-desc"), linked(header, "api-catalog")]
    found += [href for tag in _LINK_TAG.findall(text) for href in _HREF.findall(tag)]
    found += [*_POINTER.findall(text), *_QUOTED_FILE.findall(text)][:10]
    return [resolve_link(held.url, link) for link in found if link]


def _what_was_tried(tried: dict[str, str]) -> str:
    by_outcome: dict[str, list[str]] = {}
    for url, outcome in tried.items():
        by_outcome.setdefault(outcome, []).append(urlsplit(shown(url)).path or "/")
    lines = [f"  {outcome}: {', '.join(paths)}" for outcome, paths in by_outcome.items()]
    return "\n".join(["no OpenAPI document was found there. Give its URL. Tried:", *lines])
