"""Keeps what a handle stands for, and gives it back only to the credential that fetched it."""

import hashlib
import os
from typing import Any

import msgspec

from apibelt.auth.resolve import Authenticator, Own
from apibelt.core import json
from apibelt.core.concurrency import off_loop
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject
from apibelt.executor.calls import Caller, Content, Origin
from apibelt.executor.preparing import target_of
from apibelt.executor.stores import Store

HANDLE_SECONDS = 3600


class Stored(msgspec.Struct, frozen=True):
    """What one handle stands for: a result's data, or a page that is yet to be fetched."""

    origin: Origin
    data: Any = None
    notes: JsonObject = {}
    next_page: Origin | None = None
    size: int = 0

    def content(self, handle: str) -> Content:
        return Content(self.data, self.notes, size=self.size, origin=self.origin, handle=handle)


_decode = msgspec.json.Decoder(Stored, float_hook=json.exact_number).decode


class Handles:
    """Turns data into handles and back."""

    def __init__(self, store: Store, auth: Authenticator) -> None:
        self._store = store
        self._auth = auth
        self._key = os.urandom(32)
        self._latest: tuple[str, Stored] | None = None
        """The last handle that was read, since a model often reads one several times."""

    async def keep(self, stored: Stored) -> str:
        def pack() -> tuple[str, bytes]:
            packed = json.encode(stored)
            # A keyed digest cannot be guessed, and asking the same again stores nothing new.
            return hashlib.blake2b(packed, key=self._key, digest_size=8).hexdigest(), packed

        name, packed = await off_loop(stored.size, pack)
        await self._store.put(f"r{name}", packed, HANDLE_SECONDS)
        return f"r{name}"

    async def recall(self, handle: str, caller: Caller) -> Stored:
        packed, latest = await self._store.get(handle), self._latest
        if packed and not (latest and latest[0] == handle):
            latest = self._latest = handle, await off_loop(len(packed), lambda: _decode(packed))
        if not (packed and latest and await self._may_read(latest[1].origin, caller)):
            raise Refusal("That handle is unknown or has expired. Make the original call again.")
        return latest[1]

    async def _may_read(self, origin: Origin, caller: Caller) -> bool:
        tool, snapshot = caller.snapshot.tools.get(origin.tool), caller.snapshot
        own = Own(caller.auth, caller.headers, bool(tool and tool.rule.own_credentials))
        if tool is None or snapshot.services[tool.service].is_local:
            found = self._auth.local_login(origin.tool, own).credentials
        else:
            found = await self._auth.credentials(
                target_of(tool, snapshot.services[tool.service]), own
            )
        return not set(found.owners).isdisjoint(origin.owners)
