"""Turns text from documents and servers into short, plain, printable prose."""

import html
import re
import unicodedata
from operator import itemgetter

_TAGS = (
    "a|b|i|u|p|br|hr|em|strong|code|pre|tt|span|div|ul|ol|li|dl|dt|dd|h[1-6]|table|thead|tbody|"
    "tr|td|th|img|sup|sub|small|font|center|blockquote|details|summary|note|important|fullname"
)
_HTML_TAG = re.compile(rf"</?(?:{_TAGS})(?:\s[^<>]*)?/?>|<!--.*?-->", re.IGNORECASE | re.DOTALL)
_INLINE_TAG = re.compile(r"</?(?:a|b|i|u|em|strong|code|tt|span)(?:\s[^<>]*)?>", re.IGNORECASE)
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()\s]*(?:\([^()]*\)[^()\s]*)?(?: \"[^\"]*\")?\)")
_LINE_MARK = re.compile(r"\n[ \t]*(?:#{1,6} |> ?(?:\[![A-Z]+\])?|[-=|: ]{3,}(?=\n)|```\w*)")
_EMPHASIS = re.compile(r"\*\*(?=\w)(.+?)(?<=[^\s/])\*\*")
_INNER = itemgetter(1)  # As a replacement, this is several times faster than r"\1".
# A full stop after a single letter ("e.g.", "U.S.") or a common abbreviation ends no sentence.
_FULL_STOP = re.compile(
    r"\. (?<!\.[A-Za-z]\. )(?<!\b(?:vs|cf|[eE]g|ie|[eE]x|No|Mr|Dr|St)\. )"
    r"(?<!\b(?:etc|max|min|Inc|Ltd)\. (?![A-Z]))(?<!\b(?:incl|excl|resp)\. )(?<!\bapprox\. )"
)
_OTHER_ENDS = ("! ", "? ", "。", "！", "？")
_SEPARATORS = re.compile(r"[^a-zA-Z0-9_-]+")
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\da-zA-Z_]+")


def plain(text: str) -> str:
    """One line of text without Markdown, HTML or invisible characters."""
    if "<" in text:
        text = _HTML_TAG.sub(" ", _INLINE_TAG.sub("", text))
    if "&" in text:
        text = html.unescape(text)
    if "]" in text and "](" in text:  # One character is far quicker to look for.
        text = _LINK.sub(_INNER, text.replace("![", "["))
    if "\n" in text or text.startswith(("#", ">")):
        text = _LINE_MARK.sub("\n", "\n" + text)
    if "*" in text:
        text = _EMPHASIS.sub(_INNER, text)
    if "`" in text:
        text = text.replace("`", "")
    if "\n" in text:
        text = text.replace("\n\n", " ").replace("\n", " ")
    if "  " not in text and text.isprintable():
        return text.strip()
    text = " ".join(text.split())
    return text if text.isprintable() else "".join(filter(str.isprintable, text))


def shorten(text: str, limit: int) -> str:
    """`text` as plain prose of at most `limit` characters, cut at a sentence where possible."""
    return truncate_sentences(plain(text[: limit * 3 + 300]), limit)


def sentences(text: str, limit: int) -> list[str]:
    """The first sentences of `text` as plain prose, enough to choose `limit` characters from."""
    text = plain(text[: limit * 2 + 100])
    return _FULL_STOP.sub(".\n", text).split("\n") if ". " in text else [text]


def truncate_sentences(text: str, limit: int) -> str:
    """`text` cut after a sentence, or else after a word with `…`."""
    if len(text) <= limit:
        return text
    ends = [text.rfind(mark, 0, limit + len(mark) - 1) for mark in _OTHER_ENDS]
    ends += [found.start() for found in _FULL_STOP.finditer(text, 0, limit + 1)]
    end = max(ends)
    if end >= limit // 5:
        return text[: end + 1]
    space = text.rfind(" ", limit // 2, limit)
    return clip(text, space + 1 if space > 0 else limit)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in "\n\t\u3000\xa0" else f"\\u{ord(char):04x}"
        for char in text
    )


def words(identifier: str) -> list[str]:
    """The lower-case words of `listUserRepos`, `list_user_repos` or `/user/repos`."""
    return " ".join(_WORD.findall(identifier)).lower().split()


def slug(text: str) -> str:
    """`text` in the characters that a tool's name may have."""
    if not text.isascii():
        text = "".join(
            c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)
        )
    return _SEPARATORS.sub("_", text).strip("_-")
