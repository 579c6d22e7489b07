"""The audit log. docs/audit.md describes its format, which later releases must keep reading."""

import inspect
import logging
import os
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from apibelt.core import json
from apibelt.core.errors import Error, Refusal
from apibelt.core.json import JsonObject
from apibelt.core.secrets import Secrets
from apibelt.core.text import clip
from apibelt.executor.arguments.redact import without_passwords
from apibelt.executor.calls import Job
from apibelt.net.media_types import charset_of
from apibelt.net.models import Response, status_text

FORMAT_VERSION = 1

_MAX_ERROR_CHARS = 600
_log = logging.getLogger("apibelt")


class Audit:
    def __init__(self, target: str | os.PathLike[str] | Callable[[JsonObject], Any]) -> None:
        self._write = target if callable(target) else _LogFile(target).append

    async def before(self, job: Job, event: Literal["intent", "question"]) -> None:
        """Puts a call on record before it is sent. If that fails, it is not sent."""
        try:
            await self._record(job, event)
        except Exception as error:
            raise Refusal(
                f"Nothing was sent: the audit log failed ({type(error).__name__})."
            ) from error

    async def finish(self, job: Job) -> None:
        try:
            await self._record(job, "call")
        except Exception as error:
            _log.error(
                "a call of %r is not on record: %s", job.call.name[:64], type(error).__name__
            )

    async def _record(self, job: Job, event: str) -> None:
        if inspect.isawaitable(written := self._write(_describe(job, event))):
            await written


class _LogFile:
    """Each record is one `write` to a file opened for appending, so no two ever interleave."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.path.abspath(os.path.expanduser(path))
        try:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            os.close(self._open())
        except OSError as error:
            raise Error(f"Cannot write the audit log {self._path}: {error.strerror}.") from None

    def append(self, record: JsonObject) -> None:
        line = json.encode(record) + b"\n"
        file = self._open()  # each time, so that the log can be rotated
        try:
            if self._is_torn(file):
                line = b"\n" + line
            if os.write(file, line) < len(line):
                raise OSError("the disk is full")
        finally:
            os.close(file)

    def _open(self) -> int:
        return os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)

    @staticmethod
    def _is_torn(file: int) -> bool:
        """Whether a writer died in mid-line. One that is still writing makes the file grow."""
        size = os.fstat(file).st_size
        if not size or (os.lseek(file, size - 1, os.SEEK_SET) >= 0 and os.read(file, 1) == b"\n"):
            return False
        time.sleep(0.02)
        return os.fstat(file).st_size == size


def _describe(job: Job, event: str) -> JsonObject:
    endpoint, request, response = job.endpoint, job.request, job.response
    job.record_id = job.record_id or os.urandom(8).hex()
    arguments: JsonObject | None = None
    passwords: list[str] = []
    if job.given is not None:
        signature = endpoint.tool.signature if endpoint else None
        arguments, passwords = without_passwords(job.given, signature)
    hidden = job.secrets | Secrets(passwords, least_length=1)
    record = {
        "version": FORMAT_VERSION,
        "event": event,
        "id": job.record_id,
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "context": (job.secrets | Secrets(passwords, least_length=6)).mask_data(
            _as_data(job.caller.context)
        ),
        "service": endpoint and endpoint.connection.name,
        "tool": job.secrets.mask(_as_data(job.call.name))[:200],
        "call_id": _as_data(job.call.id) or None,
        "arguments": job.secrets.mask_data(arguments),
        "risk": endpoint and endpoint.tool.risk,
        "decision": job.decision,
        "method": request and request.method,
        "url": request and hidden.mask(request.url),
    }
    if event != "call":
        return record
    error = job.error
    if response and job.is_error:
        error = _text_of(response) or status_text(response.status)
    return record | {
        "status": response and response.status,
        "is_error": job.is_error,
        "error": error and clip(hidden.mask(_as_data(error)), _MAX_ERROR_CHARS),
        "wrong_arguments": job.secrets.mask_data(job.wrong_arguments or []),
        "duration_ms": round((time.monotonic() - job.started) * 1000, 2),
        "cache": job.cache,
        "retries": job.retries,
    }


def _as_data(value: Any, *, is_member: bool = False) -> Any:
    """What JSON cannot hold is described, since the record must not be lost over it."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    try:
        return json.decode(msgspec.json.encode(value, enc_hook=str))
    except (TypeError, ValueError, RecursionError):
        if is_member or not isinstance(value, dict):
            return repr(value)
        return {_as_data(str(key)): _as_data(each, is_member=True) for key, each in value.items()}


def _text_of(response: Response) -> str:
    """JSON is written anew, as its escapes could hide a secret from masking."""
    charset = charset_of(response.headers.get("content-type", "")) or "utf-8"
    text = response.body[:100_000].decode(charset, "replace")
    try:
        return json.dumps(json.decode(text))
    except json.NOT_JSON:
        return text
