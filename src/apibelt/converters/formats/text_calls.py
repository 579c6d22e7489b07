"""Finds the calls that a model wrote out in its text."""

import json
import re

from apibelt.converters.formats.fields import get, get_text
from apibelt.converters.formats.stop_reasons import CUT_OFF
from apibelt.core.types import ToolCall

EXAMPLE = '<tool_call>{"name": "tool_name", "arguments": {"argument_name": "value"}}</tool_call>'

_UNREADABLE = f"Not run: the call is not valid JSON of this form: {EXAMPLE}"
_NAME_KEYS = ("name", "tool", "tool_name", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_TAG = "(?:tool_calls?|function_call)>"
_END_OF_THOUGHT = r"</think(?:ing)?>|\[/THINK\]"
_STRING = r"""  "(?:[^"\\]|\\.)*+"?  |  '(?:[^'\\]|\\.)*+'?  """
_FLAGS = re.VERBOSE | re.DOTALL

_LANDMARK = re.compile(
    rf"""(?P<thinking> (?:<think(?:ing)?>|\[THINK\]).*?(?:{_END_OF_THOUGHT}|\Z) )
    | (?P<thought> {_END_OF_THOUGHT} )
    | (?P<opening> <{_TAG} ) | (?P<closing> </{_TAG} ) | (?P<invention> <tool_response[\s>] )
    | (?P<object> \{{ (?=\s*(?:["']|\Z)) )""",
    _FLAGS,
)
_PADDING = re.compile(r"(?:[\s,\[\]]|```\w*)*+")
_LEAD_IN = re.compile(r"(?:^|[}>:]|```\w*|\[TOOL_CALLS\])[\s,\[]*$")
_LEAD_OUT = re.compile(r"[\s,\].]*(?:$|[{<]|```)")
_BRACE = re.compile(rf"{_STRING} | [{{}}] | </?{_TAG}", _FLAGS)
_SLIP = re.compile(rf"{_STRING} | ,(?=\s*[\]}}]) | \b(?:True|False|None)\b", _FLAGS)
_MENDED = {",": "", "True": "true", "False": "false", "None": "null", "\\'": "'", '"': '\\"'}
_NAME = re.compile(rf"""["'](?:{"|".join(_NAME_KEYS)})["']\s*:\s*["']([\w.-]+)["']""")
_ARGUMENTS = re.compile(rf"""["'](?:{"|".join(_ARGUMENT_KEYS)})["']\s*:""")


def calls_in(text: str) -> list[ToolCall]:
    """The calls in tags, or if there are none, the bare or fenced JSON that is shaped like one."""
    tagged: list[ToolCall] = []
    bare: list[ToolCall] = []
    opened_at: int | None = None  # how many tagged calls there were when the open tag began
    position = 0
    while landmark := _LANDMARK.search(text, position):
        passed, position = text[position : landmark.start()], landmark.end()
        match landmark.lastgroup:
            case "invention" if tagged or bare or _starts_line(text, landmark.start()):
                break  # the rest builds on a result that the model made up
            case "thought":  # some templates open the reasoning in the prompt
                tagged, bare, opened_at = [], [], None
            case "opening":
                opened_at = len(tagged)
                if not text[position:].strip():
                    tagged.append(ToolCall("", "", refusal=CUT_OFF))
            case "closing":
                if opened_at == len(tagged):
                    tagged.append(ToolCall("", "", refusal=_UNREADABLE))
                opened_at = None
            case "object":
                position, is_whole = _end_of_object(text, landmark.start())
                source = text[landmark.start() : position]
                is_cut_off = not is_whole and position == len(text)
                if opened_at is None:
                    is_mentioned = not _stands_alone(text, landmark.start(), position)
                    bare += [] if is_mentioned else _read(source, False, is_cut_off)
                elif _PADDING.fullmatch(passed):
                    tagged += _read(source, True, is_cut_off)
                else:  # as in `describe({"name": "erase"})`, these are some call's arguments
                    tagged.append(ToolCall("", source, refusal=_UNREADABLE))
    if opened_at == len(tagged) and re.match(r"\s*[\w.-]+\(", text[position:]):  # `name(...)`
        tagged.append(ToolCall("", "", refusal=_UNREADABLE))
    return tagged or bare


def _starts_line(text: str, place: int) -> bool:
    return not text[max(place - 80, 0) : place].rpartition("\n")[2].strip()


def _stands_alone(text: str, start: int, end: int) -> bool:
    """JSON inside a sentence is being talked about, as in "I could call {...} but will not"."""
    before = text[max(start - 80, 0) : start].rpartition("\n")[2]
    after = text[end : end + 80].partition("\n")[0]
    return bool(_LEAD_IN.search(before) and _LEAD_OUT.match(after))


def _end_of_object(text: str, start: int) -> tuple[int, bool]:
    """Where the object ends, and whether it ends with its own closing brace."""
    depth = 0
    for token in _BRACE.finditer(text, start):
        if token[0].startswith("<"):
            return token.start(), False
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0:
            return token.end(), True
    return len(text), False


def _read(source: str, is_tagged: bool, is_cut_off: bool) -> list[ToolCall]:
    try:
        return _calls_of(json.loads(_SLIP.sub(_mend, source), strict=False), is_tagged)
    except (ValueError, RecursionError):
        name = _NAME.search(source)
        if not (is_tagged or (name and _ARGUMENTS.search(source))):
            return []
        refusal = CUT_OFF if is_cut_off else _UNREADABLE
        return [ToolCall(name[1] if name else "", source, refusal=refusal)]


def _mend(token: re.Match[str]) -> str:
    """Python's spelling, or a trailing comma, as JSON. It never closes what was left open."""
    text = token[0]
    if len(text) > 1 and text[0] == text[-1] == "'":
        return '"' + re.sub(r'\\.|"', lambda part: _MENDED.get(part[0], part[0]), text[1:-1]) + '"'
    return text if text[0] in "\"'" else _MENDED[text]


def _calls_of(value: object, is_tagged: bool) -> list[ToolCall]:
    if isinstance(value, list):
        return [call for each in value for call in _calls_of(each, is_tagged)]
    if not isinstance(value, dict):
        return []
    inner = get(value, "tool_calls", "tool_call", "function_call", "function")
    if isinstance(inner, (dict, list)):
        return _calls_of(inner, is_tagged)
    name, arguments = get_text(value, *_NAME_KEYS), get(value, *_ARGUMENT_KEYS)
    # Outside tags, it may be data that has a name, or a tool's definition read back.
    if not name or (not is_tagged and (arguments is None or "description" in value)):
        return []
    if arguments is None:
        skipped = (next(key for key in _NAME_KEYS if value.get(key)), *_ARGUMENT_KEYS)
        arguments = {key: each for key, each in value.items() if key not in skipped}
    return [ToolCall(name, arguments)]
