"""Code that runs inside the sandbox: a script's functions, and stand-ins for missing Python.

The host reads this file as text and never imports it. A name such as `re_sub` replaces `re.sub`
in a script, and `builtins_zip` replaces `zip`.
"""

import asyncio
import base64
import collections
import datetime
import decimal
import functools
import itertools
import json
import pathlib
import random
import re
import time
from typing import Any

# The host supplies these.
_ask: Any = None
_compute: Any = None
ATTRIBUTES: dict[str, str] = {}
url_parts: Any = None
uuid_text: Any = None
urllib_parse_quote_plus: Any = None

unsent = [0]
BASE64_DIGITS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_="


def to_json(value: Any, takes_files: bool = False) -> str:
    marks: list[str] = []

    def plain(each: Any) -> Any:
        if isinstance(each, decimal.Decimal):
            # `json` cannot write a number's digits as they are, so its quotes are taken off below.
            marks.append(marks[0] if marks else f"decimal{random.getrandbits(64)}")
            return marks[0] + str(each)
        if isinstance(each, (datetime.date, datetime.time)):
            return each.isoformat()
        if isinstance(each, (Exception, datetime.timedelta)) or type(each).__name__ == "uuid_uuid4":
            return str(each)
        if isinstance(each, bytes):
            # Bytes that are base64 already only lack `.decode()`, and must not be encoded twice.
            if takes_files and each.strip(BASE64_DIGITS):
                return {"base64": base64.b64encode(each).decode()}
            raise TypeError('bytes are not JSON: use .decode(), or {"base64": text} for a file')
        return dataclasses_asdict(each) if hasattr(each, "__dataclass_fields__") else list(each)

    text = json.dumps(value, default=plain, ensure_ascii=False, allow_nan=False)
    return re.sub(f'"{marks[0]}([^"]*)"', r"\1", text) if marks else text


def dataclasses_asdict(value: Any) -> Any:
    if isinstance(value, list):
        return [dataclasses_asdict(each) for each in value]
    if isinstance(value, dict):
        return {key: dataclasses_asdict(each) for key, each in value.items()}
    names = getattr(value, "__dataclass_fields__", None)
    return dataclasses_asdict({name: getattr(value, name) for name in names}) if names else value


def exact_number(text: str) -> Any:
    number = float(text)
    if repr(number) == text or decimal.Decimal(repr(number)) == decimal.Decimal(text):
        return number
    return decimal.Decimal(text)


def request(function: str, **arguments: Any) -> Any:
    text = to_json(arguments, takes_files=function == "call")
    unsent[0] += 1
    return reply(function, text)


async def reply(function: str, text: str) -> Any:
    unsent[0] -= 1
    kind, text = await _ask(function, text)
    if kind == "bytes":
        return base64.b64decode(text)
    if kind == "value":
        return json.loads(text, parse_float=exact_number)
    raise RuntimeError(text) if kind == "error" else KeyboardInterrupt()


def answer(value: Any) -> str:
    if unsent[0]:
        raise RuntimeError(f"{unsent[0]} calls were never awaited, so they were not sent")
    return to_json(value)


def builtins_call(
    name: str, /, arguments: Any = None, *, select: Any = None, pages: Any = None, **more: Any
) -> Any:
    arguments = {**(arguments or {}), **more} if more else arguments
    return request("call", name=name, arguments=arguments, select=select, pages=pages)


def builtins_search(query: str = "", **options: Any) -> Any:
    return request("search", query=query, **options)


def builtins_describe(name: str) -> Any:
    return request("describe", name=name)


def builtins_read(source: Any, **options: Any) -> Any:
    if isinstance(source, dict):  # It is a file result, or the description inside one.
        source = source.get("file", source).get("handle")
    return request("read", source=source, **options)


def builtins_save(path: str, value: Any) -> Any:
    if isinstance(value, bytes):
        return request("save", path=path, base64=base64.b64encode(value).decode())
    return request("save", path=path, value=value)


def hosted(name: str) -> Any:
    return lambda *arguments, **keywords: eval(_compute(name, repr((arguments, keywords))))


def asyncio_run(value: Any) -> Any:
    return asyncio.run(value) if type(value).__name__ == "coroutine" else value


def asyncio_sleep(delay: Any) -> Any:
    return request("sleep", seconds=float(delay))


def asyncio_ensure_future(awaitable: Any) -> Any:
    async def result() -> Any:
        return await awaitable

    return asyncio.create_task(result())


async def asyncio_wait_for(awaitable: Any, timeout: Any) -> Any:
    task = asyncio_ensure_future(awaitable)
    if not (await asyncio.wait([task], timeout=timeout))[0]:
        raise NotImplementedError(f"wait_for ran out of its {timeout} s, and cancelling is missing")
    return await task


def asyncio_as_completed(awaitables: Any) -> Any:
    async def first() -> Any:
        task = (await asyncio.wait(tasks, return_when="FIRST_COMPLETED"))[0].pop()
        tasks.remove(task)
        return await task

    tasks = [asyncio_ensure_future(each) for each in awaitables]
    return iter([first() for _ in tasks])


class asyncio_get_event_loop:
    """Scripts use the loop only as a clock."""

    def time(self) -> float:
        return time.monotonic()


asyncio_get_running_loop = asyncio_get_event_loop
asyncio_TimeoutError = TimeoutError


def time_sleep(seconds: Any) -> None:
    asyncio.run(asyncio_sleep(seconds))


class asyncio_Semaphore:
    """The host holds the real one. `async with` is rewritten as `with`."""

    def __init__(self, value: int = 1) -> None:
        self.key, self.size = random.getrandbits(60), value

    def __enter__(self) -> None:
        asyncio.run(request("acquire", key=self.key, size=self.size))

    def __exit__(self, *_: Any) -> None:
        asyncio.run(request("release", key=self.key))


asyncio_Lock = asyncio_Semaphore


async def asyncio_gather(*awaitables: Any, return_exceptions: bool = False) -> Any:
    async def caught(awaitable: Any) -> Any:
        try:
            return await awaitable
        except Exception as error:
            raise_if_unsupported(error)
            return error

    return await asyncio.gather(
        *[caught(each) if return_exceptions else each for each in awaitables]
    )


def raise_if_unsupported(error: BaseException) -> None:
    """An `except` must not turn what the sandbox lacks into another answer."""
    words = str(error).split("'")
    if isinstance(error, AttributeError) and len(words) == 5:
        has = ATTRIBUTES.get(words[1].split(".")[-1], "").split()
        if words[0] in ("module ", "type object ") or words[3] in has:
            raise error
    signs = r"coroutine|given\)|keyword|isinstance|timedelta' and 'float|^'(re|io)[._]"
    is_gap = isinstance(error, (NotImplementedError, NameError, KeyboardInterrupt))
    is_gap = is_gap or str(error).startswith(("Internal error in monty", "unknown encoding"))
    if is_gap or (isinstance(error, (TypeError, AttributeError)) and re.search(signs, str(error))):
        raise error


def builtins_hasattr(value: Any, name: str) -> bool:
    is_own = hasattr(value, name) or hasattr(value, f"_property_{name}")
    return is_own or f" {name} " in f" {ATTRIBUTES.get(type(value).__name__, '')} "


def builtins_getattr(value: Any, name: str, *default: Any) -> Any:
    if hasattr(value, name):
        return getattr(value, name)
    if hasattr(value, f"_property_{name}"):
        return getattr(value, f"_property_{name}")()
    if isinstance(value, bytes) and name == "decode":
        return functools.partial(decode, value)
    if value in (str, list, dict, set) and name != "fromkeys":
        return lambda first, *rest, **named: builtins_getattr(first, name)(*rest, **named)
    if isinstance(value, set) and name in ("union", "intersection"):
        join = (lambda a, b: a.union(b)) if name == "union" else lambda a, b: a.intersection(b)
        return lambda *others: functools.reduce(join, others, value.copy())
    if isinstance(value, list) and name == "extend":
        return functools.partial(extend, value)
    if isinstance(value, datetime.date) and name == "isocalendar":
        week = collections.namedtuple("week", "year week weekday")
        return lambda: week(*[int(each) for each in value.strftime("%G %V %u").split()])
    if (default and not builtins_hasattr(value, name)) or not name.isidentifier():
        return getattr(value, name, *default)
    return eval(f"lambda *rest, **named: value.{name}(*rest, **named)", {"value": value})


def extend(target: list[Any], items: Any) -> None:
    """A generator may look at the list while it grows."""
    for each in items.copy() if items is target else items:
        target.append(each)


def decode(data: bytes, encoding: str = "utf-8", errors: str = "strict") -> str:
    if encoding == "utf-8-sig":
        return data.decode("utf-8", errors).removeprefix("\ufeff")
    return "".join(map(chr, data)) if encoding == "latin-1" else data.decode(encoding, errors)


def builtins_callable(value: Any) -> bool:
    return re.search("function|method|^type$|partial", type(value).__name__) is not None


# The sandbox's own versions of these three make whole lists at once.
def builtins_zip(*columns: Any, strict: bool = False) -> Any:
    return (
        iter(zip(*columns, strict=strict))
        if strict or not columns
        else map(lambda *row: row, *columns)
    )


def builtins_enumerate(items: Any, start: int = 0) -> Any:
    return builtins_zip(itertools.count(start), items)


def builtins_reversed(items: Any) -> Any:
    return iter(reversed(items))


once = iter
type_of = type


def lazily(step: Any, items: Any) -> Any:
    return itertools.chain.from_iterable(map(step, items))


class Generator:
    """Runs the steps of a function that `generators.py` has rewritten."""

    def __init__(self, step: Any) -> None:
        self.step = step

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        step, self.step = self.step, list  # It stays finished if the step raises.
        if not (given := asyncio_run(step())):
            raise StopIteration
        self.step = step
        return given[0]


def take(items: Any) -> Any:
    """Unlike `next`, a loop can wait for the host."""
    for each in items:
        return [each]
    return None


class Key:
    """Gives what stands between its brackets, so that a slice can be passed on."""

    def __getitem__(self, key: Any) -> Any:
        return key


KEY = Key()


def delete(holder: Any, key: Any) -> None:
    for each in sorted(range(len(holder))[key])[::-1] if isinstance(key, slice) else [key]:
        holder.pop(each)


def operator_itemgetter(*keys: Any) -> Any:
    return lambda value: value[keys[0]] if len(keys) == 1 else tuple([value[key] for key in keys])


def operator_attrgetter(name: str) -> Any:
    return lambda value: functools.reduce(getattr, name.split("."), value)


def heapq_nlargest(count: int, items: Any, key: Any = None) -> Any:
    return sorted(items, key=key, reverse=True)[: max(count, 0)]


def heapq_nsmallest(count: int, items: Any, key: Any = None) -> Any:
    return sorted(items, key=key)[: max(count, 0)]


collections_OrderedDict = dict
collections_abc_Mapping = dict
typing_TypedDict = dict
pathlib_PurePath = pathlib.Path
pathlib_PurePosixPath = pathlib.Path
datetime_UTC = datetime.timezone.utc  # noqa: UP017
datetime_datetime_min = datetime.datetime(1, 1, 1)
datetime_datetime_max = datetime.datetime(9999, 12, 31, 23, 59, 59, 999999)


def datetime_datetime_utcnow() -> Any:
    return datetime.datetime.now()  # The sandbox's own time zone is UTC.


def datetime_datetime_utcfromtimestamp(seconds: float) -> Any:
    return datetime.datetime.fromtimestamp(seconds)


def datetime_datetime_fromisoformat(text: Any) -> Any:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(?!\d)", r"\1-\2-\3", text)
    text = re.sub(r"T(\d\d)(\d\d)(\d\d)", r"T\1:\2:\3", text)
    text = re.sub(r"(:\d\d[.\d]*[+-]\d\d)$", r"\1:00", text)
    return datetime.datetime.fromisoformat(re.sub(r"(\.\d{6})\d+", r"\1", text))


def datetime_datetime_strptime(text: str, format: str) -> Any:
    found = datetime.datetime.strptime(text, format)
    if "%Y" in format and f"{found.year:04d}" not in text:  # The sandbox takes "24" for a year.
        raise ValueError(f"time data {text!r} does not match format {format!r}")
    return found


def datetime_timedelta(days: float = 0, seconds: float = 0, **parts: float) -> Any:
    sizes = {"microseconds": 1, "milliseconds": 10**3, "minutes": 60 * 10**6}
    sizes |= {"hours": 3600 * 10**6, "weeks": 7 * 86400 * 10**6}
    total = (days * 86400 + seconds) * 10**6 + sum([parts[unit] * sizes[unit] for unit in parts])
    return datetime.timedelta(0, *divmod(round(total), 10**6))


def urllib_parse_urlparse(url: str, *, has_params: bool = True) -> Any:
    parts = url_parts(url, has_params)
    return collections.namedtuple("ParseResult", list(parts))(**parts)


urllib_parse_urlsplit = functools.partial(urllib_parse_urlparse, has_params=False)


def urllib_parse_urlencode(query: Any) -> str:
    pairs = query.items() if isinstance(query, dict) else query
    return "&".join(["=".join([urllib_parse_quote_plus(str(x)) for x in pair]) for pair in pairs])


class uuid_uuid4:
    def __init__(self) -> None:
        self.text: str = uuid_text()
        self.hex = self.text.replace("-", "")

    def __str__(self) -> str:
        return self.text


def textwrap_indent(text: str, prefix: str) -> str:
    return "".join([prefix + line if line.strip() else line for line in text.splitlines(True)])


def functools_wraps(_: Any) -> Any:
    return lambda function: function


class io_StringIO:
    """Enough of a text file for `csv` to read from or write to."""

    def __init__(self, text: str = "", newline: Any = None) -> None:
        self.parts = [text]
        self.seek(0)

    def write(self, text: str) -> int:
        self.parts.append(text)
        return len(text)

    def getvalue(self) -> str:
        return "".join(self.parts)

    def seek(self, position: int) -> None:
        self.lines = iter(re.findall(r"[^\n]*\n|[^\n]+", self.getvalue()[position:]))

    def read(self) -> str:
        return "".join(self)

    def __iter__(self) -> Any:
        return self.lines

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: Any) -> None:
        pass


class re_compile:
    """A pattern that follows CPython where the sandbox's engine does not."""

    def __init__(self, pattern: Any, flags: int = 0) -> None:
        if isinstance(pattern, re_compile):
            pattern, flags = pattern.pattern, pattern.flags
        if flags & re.ASCII or "(?a" in pattern:
            raise NotImplementedError("re.ASCII is ignored, so write [A-Za-z0-9_] or [0-9]")
        self.pattern: str = pattern
        self.flags: int = flags
        self.native = re.compile(("(?x)" if flags & re_X else "") + pattern, flags & ~re_X)

    def on(self, text: str) -> Any:
        """In CPython, `$` matches before a last line break, and `\\w` takes `²` but no accent."""
        source = self.native.pattern
        ends_early = text[-1:] == "\n" and not (self.flags & re.M or "(?m" in source)
        others = set() if text.isascii() else set(re.findall(r"[^\x00-\x7f]", text))
        disputed = [each for each in others if each.isalnum() != bool(re.match(r"\w", each))]
        if not (disputed or (ends_early and "$" in source)):
            return self.native

        def corrected(part: str) -> str:
            if part == "$" and ends_early:
                return r"(?=\n?\Z)"
            if part == r"\b" and disputed:
                return "(?:(?<=W)(?!W)|(?<!W)(?=W))".replace("W", corrected(r"\w"))
            if not (disputed and r"\w" in part.lower()):
                return part
            is_negated = (r"\W" in part) != part.startswith("[^")
            taken = "".join([each for each in disputed if each.isalnum() != is_negated])
            agreed = f"(?![{''.join(disputed)}]){part}"
            return f"(?:{agreed}|[{taken}])" if taken else f"(?:{agreed})"

        parts = re.findall(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]])*\]|.", source)
        return re.compile("".join([corrected(part) for part in parts]), self.flags & ~re_X)

    def repeatedly_on(self, text: str) -> Any:
        native = self.on(text)
        # Unlike CPython, the engine skips an empty match that follows another match.
        if native.search("") and self.pattern[:1] != "^" and any(native.findall(text)):
            raise NotImplementedError("the pattern can match empty text, so write + instead of *")
        return native

    def search(self, string: str) -> Any:
        return self.on(string).search(string)

    def match(self, string: str) -> Any:
        return self.on(string).match(string)

    def fullmatch(self, string: str) -> Any:
        return self.on(string).fullmatch(string)

    def findall(self, string: str) -> Any:
        return self.repeatedly_on(string).findall(string)

    def finditer(self, string: str) -> Any:
        return iter(self.repeatedly_on(string).finditer(string))

    def split(self, string: str, maxsplit: int = 0) -> Any:
        return self.repeatedly_on(string).split(string, maxsplit)

    def sub(self, repl: Any, string: str, count: int = 0) -> Any:
        if isinstance(repl, str) and "\\" not in repl:
            native = self.repeatedly_on(string) if repl else self.on(string)
            return native.sub(repl, string, count)
        repl = template(repl) if isinstance(repl, str) else repl
        parts, end = [], 0
        for match in itertools.islice(self.finditer(string), count or None):
            parts += [string[end : match.start()], repl(match)]
            end = match.end()
        return "".join([*parts, string[end:]])


def template(text: str) -> Any:
    """The engine would read `\\1_` as one group's name, and put nothing for an unknown group."""
    escapes = {r"\n": "\n", r"\t": "\t", r"\r": "\r", r"\0": "\0", "\\\\": "\\"}
    parts = re.findall(r"(?s)\\g<(\w+)>|\\([1-9]\d?)|(\\.|[^\\]+)", text)

    def filled(match: Any, group: str, literal: str) -> Any:
        if literal:
            return escapes.get(literal, literal)
        return match.group(int(group) if group.isdigit() else group) or ""

    return lambda match: "".join([filled(match, a or b, literal) for a, b, literal in parts])


def regex_function(name: str, flags_position: int) -> Any:
    def function(pattern: Any, *rest: Any, flags: int = 0, **named: Any) -> Any:
        compiled = re_compile(pattern, rest[flags_position] if rest[flags_position:] else flags)
        return getattr(compiled, name)(*rest[:flags_position], **named)

    return function


re_X = 64
re_VERBOSE = re_X
re_Pattern = re_compile
re_search = regex_function("search", 1)
re_match = regex_function("match", 1)
re_fullmatch = regex_function("fullmatch", 1)
re_findall = regex_function("findall", 1)
re_finditer = regex_function("finditer", 1)
re_split = regex_function("split", 2)
re_sub = regex_function("sub", 3)
