"""Sources that hold many services: folders and API catalogues (RFC 9727)."""

import os
import re
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

from apibelt.core.errors import Error
from apibelt.core.jsontext import as_list, as_object, as_text
from apibelt.core.prose import slug
from apibelt.core.secrets import digest
from apibelt.discovery.shelf import Shelf
from apibelt.net.http import resolve_link
from apibelt.openapi.parsing import parse

MAX_SERVICES = 5000

_MAX_CATALOGS = 20
_GENERIC = re.compile(r"openapi|swagger|apis?|api-docs|index|spec|docs?|www|v?[\d.]+", re.I)


def list_folder(folder: Path) -> dict[str, str]:
    """The name that each JSON or YAML file would have as a service, by its URL."""
    if not folder.is_dir():
        raise Error("the folder is gone")
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if name[0] not in "._" and name != "node_modules"
        )
        files += [
            Path(parent, name)
            for name in sorted(names)
            if name[0] not in ".~#" and name.lower().endswith((".json", ".yaml", ".yml"))
        ]
        if len(files) > 100_000:
            raise Error("the folder holds more than the limit of 100,000 JSON and YAML files")
    return {file.as_uri(): _file_name(file, folder) for file in files}


async def list_catalog(url: str, shelf: Shelf, *, public_only: bool) -> dict[str, str]:
    """Each listed API's name, by the URL of its document or else of the API itself."""
    found: dict[str, str] = {}
    catalogs = [url]
    for catalog in catalogs:
        held = await shelf.read(catalog, public_only=public_only)
        items, described = [], set()
        for entry in map(as_object, as_list(as_object(parse(held.data)).get("linkset"))):
            links = {
                relation: [
                    resolve_link(held.url, as_text(as_object(link).get("href")))
                    for link in as_list(entry.get(relation))
                ]
                for relation in ("service-desc", "item", "api-catalog")
            }
            anchor = resolve_link(held.url, as_text(entry.get("anchor")))
            documents = [link for link in links["service-desc"] if link]
            # Several descriptions under an API's own anchor are one API in several formats.
            is_one_api = anchor not in ("", held.url, resolve_link(held.url, "/"))
            for document in documents[:1] if is_one_api else documents:
                found[document] = _url_name(anchor if is_one_api else document)
                described.add(anchor)
            items += links["item"]
            catalogs += [link for link in links["api-catalog"] if link and link not in catalogs]
        found |= {item: _url_name(item) for item in items if item and item not in described}
        if len(catalogs) > _MAX_CATALOGS or len(found) > MAX_SERVICES:
            raise Error(f"it lists more than {MAX_SERVICES:,} APIs or {_MAX_CATALOGS} catalogues")
    uses = Counter(found.values())
    return {
        each: name if uses[name] == 1 else f"{name}_{digest(each)[:4]}"
        for each, name in found.items()
    }


def _file_name(file: Path, folder: Path) -> str:
    """The file's stem, or its folder's name for `billing/openapi.yaml`."""
    is_generic = file.parent != folder and _GENERIC.fullmatch(file.stem)
    text = "_".join(file.parent.relative_to(folder).parts) if is_generic else file.stem
    return slug(text) or f"api_{digest(text)[:4]}"


def _url_name(url: str) -> str:
    parts = urlsplit(url)
    path = re.sub(r"\.(json|ya?ml)$", "", parts.path)
    candidates = [*reversed(path.split("/")), *(parts.hostname or "").split(".")]
    return next(
        (slug(each) for each in candidates if slug(each) and not _GENERIC.fullmatch(each)), "api"
    )
