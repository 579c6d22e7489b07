"""Finds passwords and card details in data, by their schema, their name or their form."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any

from apibelt.converters.tools.signature import Signature
from apibelt.core import json
from apibelt.core.json import JsonObject, scalar_text
from apibelt.core.secrets import MASK, is_secret_name
from apibelt.openapi.schemas.navigate import Shape

_MAX_DEPTH = 50

_PRIVATE_NAME = re.compile(
    r"(?i:cv[cvn]2?(_?code)?$|(security|card)[-_ ]?(verification[-_ ]?)?(code|value)$"
    r"|(card|cc)[-_ .]?(number|num|no)$|(^|[-_.])(pan|csc|pass|pw)$"
    r"|passwort|kennwort|wachtwoord|contrase[nñ]a|(^|[-_.])senha|mot[-_ ]?de[-_ ]?passe"
    r"|пароль|密码|密碼|パスワード|비밀번호)|^[A-Z0-9_]+_KEY$|[a-z](Pass|Pwd|Pw|Pin|Otp)$"
)
# In {"name": "DB_PASSWORD", "value": ...}, one field says what another one holds.
_LABEL_FIELD = re.compile(r"(name|key|path|field|variable|label|type)$", re.IGNORECASE)
_SECRET_FLAG = re.compile(r"(is_?)?(secret|secured?|sensitive|masked)", re.IGNORECASE)
_VALUE_FIELD = re.compile(r"(values?|^val|^content)$", re.IGNORECASE)

# The second group of each is private. A URL's user name is a token if it is long and stands alone.
_PRIVATE_TEXTS = (
    re.compile(r"""(://[^\s/:]{0,200}+:)((?!\d*/)[^\s"'<>?#,]{1,500}|[^\s/"'<>]{1,500})(?=@)"""),
    re.compile(r"""((?<!\S)(?:-u|--user) ["']?[^\s:"']{1,200}+:)(?!\d+(?!\S))([^\s"']{1,500})"""),
    re.compile(r"(://)([\w-]{20,500}+)(?=@)"),
    re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)((?:[^-]|-(?!----))++)"),
)
_CARD = re.compile(
    r"[2-6](?<!\w.)(?<!\d\..)(\d{12,18}|\d{3}([ -]\d{4}){3}|\d{3}[ -]\d{6}[ -]\d{4,5})(?!\w)",
    re.ASCII,
)
_CARD_DIGITS = re.compile(r"[2-6]\d{15}|3\d{13,14}|4\d{12}|[46]\d{18}")
# A name as JSON, Python, XML, a query, a header or a shell writes it before its value.
_NAME_IN_TEXT = re.compile(
    r"""(?<![\w./-])([\w.-]{2,80}+)(["'],\s{0,40}["']value["']: ?|["'] ?[:=] ?| ?= ?|: ?|>)"""
    r"|(?<!\S)(--[\w-]{2,80}+)( )(?!-)"
)
_VALUE_IN_TEXT = re.compile(r"""(?:Bearer |Basic )?(?:"([^"]*)|'([^']*)|([^\s&,;<"'{}\[\]]*))""")


def passwords_in(arguments: JsonObject, signature: Signature) -> list[str]:
    redactor = Redactor()
    redactor.arguments(arguments, signature)
    return redactor.found


class Redactor:
    """Makes masked copies of data, and remembers what it masked."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def arguments(self, arguments: JsonObject | None, signature: Signature | None) -> Any:
        shapes = [signature.shape] if signature else []
        if signature and "body" in signature.offered:
            # A body's fields may have been given at the top level.
            shapes.append(signature.shape.field("body"))
        return self._mask(arguments, shapes, 0)

    def data(self, data: Any) -> Any:
        return self._mask(data, [], 0)

    def _mask(
        self, value: Any, shapes: list[Shape], depth: int, is_secret: bool = False, parent: str = ""
    ) -> Any:
        if depth > _MAX_DEPTH:
            return MASK
        is_secret = is_secret or any(map(_is_password, shapes))
        if isinstance(value, dict):
            private = _private_fields(value, parent)
            return {
                name: self._mask(
                    field,
                    [shape.field(name) for shape in shapes],
                    depth + 1,
                    is_secret or name in private,
                    name,
                )
                for name, field in value.items()
            }
        if isinstance(value, list):
            items = [shape.items for shape in shapes]
            private_places = _private_places(value)
            return [
                self._mask(item, items, depth + 1, is_secret or place in private_places, parent)
                for place, item in enumerate(value)
            ]
        if isinstance(value, str) and not is_secret:
            return self._mask_string(value, shapes, depth)
        is_secret = is_secret or (type(value) is int and _is_card(str(value)))
        return self._hide(value) if is_secret and not isinstance(value, bool | None) else value

    def _mask_string(self, text: str, shapes: list[Shape], depth: int) -> str:
        if text.lstrip()[:1] in ("{", "["):  # Models often send an object as JSON text.
            known = len(self.found)
            with suppress(*json.NOT_JSON):
                masked = self._mask(json.decode(text), shapes, depth + 1)
                return json.dumps(masked) if len(self.found) > known else text
        if any(map(_takes_only_objects, shapes)):
            return self._hide(text)  # An object written in some other way may hold anything.
        text = _CARD.sub(lambda card: self._hide(card[0]) if _is_card(card[0]) else card[0], text)
        for pattern in _PRIVATE_TEXTS:
            text = pattern.sub(lambda found: found[1] + self._hide(found[2]), text)
        has_names = any(sign in text for sign in ("=", ":", ">", "--"))
        return self._mask_named_values(text) if has_names else text

    def _mask_named_values(self, text: str) -> str:
        pieces, done = [], 0
        for name in _NAME_IN_TEXT.finditer(text):
            if name.start() < done or not _is_private_name(name[1] or name[3]):
                continue
            value = _VALUE_IN_TEXT.match(text, name.end())
            assert value and value.lastindex
            # In "password: is required", the colon is part of a sentence, unlike on a YAML line.
            is_word = name[2] == ": " and value[0].rstrip(".").isalpha()
            is_prose = is_word and not text.startswith(("\n", "\r"), value.end())
            if value[value.lastindex] and not is_prose:
                start, end = value.span(value.lastindex)
                pieces += [text[done:start], self._hide(text[start:end])]
                done = end
        return "".join([*pieces, text[done:]])

    def _hide(self, value: Any) -> str:
        self.found.append(scalar_text(value))
        return MASK


def _private_fields(fields: JsonObject, parent: str) -> set[str]:
    private = set(filter(_is_private_name, fields))
    if parent.lower().endswith(("card", "cards")):
        private |= {name for name in fields if name.lower() in ("number", "code", "cid")}
    if values := set(filter(_VALUE_FIELD.search, fields)):
        for name, field in fields.items():
            is_flagged = field is True and _SECRET_FLAG.fullmatch(name)
            if is_flagged or (_LABEL_FIELD.search(name) and _is_label(field)):
                return private | values
    return private


def _private_places(items: list[Any]) -> set[int]:
    """The values in `["Authorization", value]` and in `["mysql", "--password", value]`."""
    return {
        place
        for place, (name, value) in enumerate(pairwise(items), start=1)
        if isinstance(name, str)
        and (len(items) == 2 or (name.startswith("--") and not str(value).startswith("--")))
        and _is_label(name)
        and not _is_label(value)
    }


def _is_label(value: Any) -> bool:
    """Whether it is the name of something private, or a path that ends in one."""
    is_name = isinstance(value, str) and len(value) <= 200 and "=" not in value
    return is_name and _is_private_name(value.rpartition("/")[2])


@lru_cache(maxsize=2048)
def _is_private_name(name: str) -> bool:
    return is_secret_name(name) or _PRIVATE_NAME.search(name) is not None


def _is_card(text: str) -> bool:
    """Whether it has a card network's length and first digit, and a right check digit (Luhn)."""
    if not _CARD_DIGITS.fullmatch(digits := text.replace(" ", "").replace("-", "")):
        return False
    doubled = "".join(str(int(digit) * 2) for digit in digits[-2::-2])
    return sum(map(int, digits[::-2] + doubled)) % 10 == 0


def _is_password(shape: Shape) -> bool:
    return any(each.get("format") == "password" or "writeOnly" in each for each in shape.choices)


def _takes_only_objects(shape: Shape) -> bool:
    is_object = "object" in shape.types or bool(shape.fields)
    return is_object and "string" not in shape.types and not shape.takes_file
