"""Sources that hold many services: folders and API catalogues (RFC 9727)."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from apibelt.core.errors import Error
from apibelt.core.json import JsonObject, as_list, as_object, as_text
from apibelt.core.secrets import digest
from apibelt.core.text import slug
from apibelt.discovery.sources.fetch import Shelf, label_of
from apibelt.net.urls import resolve_link
from apibelt.openapi.parse import parse

MAX_SERVICES = 5000
MAX_FOLDER_FILES = 100_000

_MAX_CATALOGS = 20
_SUFFIX = re.compile(r"\.(json|ya?ml)$", re.IGNORECASE)
_GENERIC = re.compile(r"openapi|swagger|apis?|api-docs|index|spec|docs?|www", re.IGNORECASE)


def list_folder(folder: Path) -> dict[str, str]:
    """The name that each JSON or YAML file would have as a service, by its URL."""
    if not folder.is_dir():
        raise Error("the folder is gone")
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(
            name for name in folders if name[0] not in "._" and name != "node_modules"
        )
        files += [
            Path(parent, name)
            for name in sorted(names)
            if name[0] not in ".~#" and _SUFFIX.search(name)
        ]
        if len(files) > MAX_FOLDER_FILES:
            raise Error(f"it holds more than the limit of {MAX_FOLDER_FILES:,} JSON and YAML files")
    return {file.as_uri(): _file_name(file.relative_to(folder)) for file in files if file.is_file()}


async def list_catalog(url: str, shelf: Shelf, *, public_only: bool) -> dict[str, str]:
    """Each listed API's name, by the URL of its document or else of the API itself."""
    found: dict[str, str] = {}
    catalogs, items, described = [url], [], set()
    for catalog in catalogs:
        base, entries = await _read_linkset(catalog, shelf, public_only, is_nested=catalog != url)
        for entry in entries:
            anchor = _resolve(base, as_text(entry.get("anchor")))
            documents = _openapi_first(_links(base, entry.get("service-desc")))
            # Several descriptions under an API's own anchor are one API in several formats.
            if documents and anchor.rstrip("/") not in ("", base, _resolve(base, "/").rstrip("/")):
                found[documents[0]] = _url_name(anchor)
            else:
                once = {_SUFFIX.sub("", each): each for each in reversed(documents)}
                found |= {each: _url_name(each) for each in documents if each in once.values()}
            described |= {anchor} if documents else set()
            items += _links(base, entry.get("item"))
            catalogs += [
                each for each in _links(base, entry.get("api-catalog")) if each not in catalogs
            ]
            if len(catalogs) > _MAX_CATALOGS or len(found) + len(items) > MAX_SERVICES:
                raise Error(
                    f"it lists more than {MAX_SERVICES:,} APIs or {_MAX_CATALOGS} catalogues"
                )
    found |= {item: _url_name(item) for item in items if item not in described}
    uses = Counter(found.values())
    return {
        each: name if uses[name] == 1 else f"{name}_{digest(each)[:4]}"
        for each, name in found.items()
    }


async def _read_linkset(
    url: str, shelf: Shelf, public_only: bool, *, is_nested: bool
) -> tuple[str, list[JsonObject]]:
    try:
        held = await shelf.read(url, public_only=public_only)
        if not isinstance(entries := as_object(parse(held.data, skipped=[])).get("linkset"), list):
            raise Error("it is not an API catalogue: it has no `linkset`")
    except Error as error:
        if is_nested:
            raise Error(f"it lists the catalogue {label_of(url)}, but {error}") from None
        raise
    return held.url, list(map(as_object, entries))


def _links(base: str, written: Any) -> list[str]:
    targets = (
        as_text(each) or as_text(as_object(each).get("href"))
        for each in as_list(written) or [written]
    )
    return list(filter(None, (_resolve(base, target) for target in targets)))


def _resolve(base: str, link: str) -> str:
    """Only a catalogue that is a file may list files."""
    return resolve_link(base, link) or (
        urljoin(base, link) if link and base.startswith("file:") else ""
    )


def _openapi_first(documents: list[str]) -> list[str]:
    return sorted(documents, key=lambda url: not re.search("openapi|swagger", url, re.IGNORECASE))


def _file_name(file: Path) -> str:
    """`pets.json` is pets, `v2/pets.json` is v2_pets, and `billing/openapi.yaml` is billing."""
    parts = file.parent.parts
    text = "_".join(parts if parts and _GENERIC.fullmatch(file.stem) else (*parts, file.stem))
    is_whole = slug(text) and sum(map(str.isalnum, slug(text))) >= sum(map(str.isalnum, text))
    return slug(text) if is_whole else f"{slug(text) or 'api'}_{digest(text)[:4]}"


def _url_name(url: str) -> str:
    parts = urlsplit(url)
    pieces = [*reversed(_SUFFIX.sub("", parts.path).split("/")), *(parts.hostname or "").split(".")]
    telling = (
        each for each in pieces if not (_GENERIC.fullmatch(each) or re.fullmatch(r"v?[\d.]+", each))
    )
    return next(filter(None, map(slug, telling)), "api")
