"""What the checks make of a call's arguments."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from apibelt.core.json import JsonObject, JsonPath


class FileArgument(Struct, frozen=True):
    """An object among a call's arguments that stands for a file."""

    path: JsonPath
    given: JsonObject
    alphabet: bytes | None
    """The last two digits of base64, if the file goes as such text."""
    is_fixed: bool
    """Whether a rule gives it, and not the model."""


class Arguments(Struct, frozen=True):
    """A call's arguments once they are checked."""

    given: JsonObject
    """As the model wrote them, after repairs."""
    sent: JsonObject
    """With aliases, defaults and fixed values applied."""
    notes: JsonObject = {}
    """What the result must tell the model about them."""
    size: int = 0
    """The bytes of JSON that they were read from."""
    files: Sequence[FileArgument] = ()
    described: Mapping[JsonPath, JsonObject] = {}
    """Once the files are opened, what may be shown in place of each."""
