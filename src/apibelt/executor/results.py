"""The render stage: an outcome becomes the result that a model reads."""

from typing import Any

from msgspec.structs import replace

from apibelt.converters.responses.render import Window, render, render_truncated, take
from apibelt.converters.responses.select import select
from apibelt.core import json
from apibelt.core.concurrency import off_loop
from apibelt.core.errors import Refusal
from apibelt.core.json import JsonObject
from apibelt.core.secrets import Secrets
from apibelt.core.text import clip
from apibelt.core.types import Result, TurnState
from apibelt.executor.calls import Answer, Content, Door, Origin, Outcome, PreparedCall, View
from apibelt.executor.handles import Handles, Stored
from apibelt.executor.pages import read_pages
from apibelt.options import ToolboxOptions

# A result needs this many characters to say that it was truncated, and how to read it.
_LEAST_SHARE = 200


class Results:
    """Decodes, paginates, selects and truncates, and keeps what is not shown behind a handle."""

    def __init__(self, settings: ToolboxOptions, handles: Handles, run: Door) -> None:
        self._settings = settings
        self._handles = handles
        self._run = run

    def failure(self, message: str, secrets: Secrets, status: int | None = None) -> Result:
        text = secrets.mask(message).encode(errors="replace").decode()
        return Result(clip(text, self._settings["max_result_chars"]), True, status)

    async def render(self, prepared: PreparedCall, outcome: Outcome) -> Answer:
        call = prepared.call
        try:
            content = await self._read(prepared, outcome)
            if call.view:
                content = await self.narrowed(content, call.view)
            if call.parent and not content.is_error:
                return Answer(_result("", content), content)
            return Answer(await self.shown(content, self._settings["max_result_chars"]), content)
        except Refusal as refusal:
            message = f"The call itself succeeded, but {refusal}"
        except Exception as error:  # A response can hold anything.
            is_deep = isinstance(error, RecursionError)
            cause = "it is nested too deeply" if is_deep else type(error).__name__
            message = f"The call was made, but its answer could not be read ({cause})."
        status = outcome.response.status if outcome.response else None
        return Answer(self.failure(message, outcome.secrets, status))

    async def narrowed(self, content: Content, view: View) -> Content:
        """The part of the data that a model asked for. A handle still stands for all of it."""
        if content.is_error or view == View():
            return content
        whole = chosen = content.data if content.readable is None else content.readable
        if view.select:
            chosen = await off_loop(content.size, lambda: select(whole, view.select))
        total = len(chosen) if isinstance(chosen, list | dict | str) else None
        if total and (view.offset or 0) >= total:
            raise Refusal(f"offset {view.offset} is past the end: there are {total:,}.")
        return replace(
            content,
            data=take(chosen, view.offset or 0, view.limit),
            readable=None,
            window=Window(view.select, view.offset, total),
            whole=whole,
            handle="" if content.window else content.handle,
        )

    async def shown(self, content: Content, limit: int) -> Result:
        """The result in at most `limit` characters."""
        data = content.data if content.readable is None else content.readable
        window, size = content.window or Window(), content.size
        lasting = notes = content.notes | await self._page_notes(content)
        if content.is_error and data is None:
            return _result(clip(json.dumps(notes), limit), content)
        handle = content.handle
        if "next_page" in notes:
            handle = handle or await self._keep(content, data, lasting)
            arguments = {"handle": handle, "pages": "all"} | _selecting(window)
            notes = {"all_pages": {"tool": "read_result", "arguments": arguments}} | notes
        text = await off_loop(size, lambda: render(data, notes, limit))
        if text is None:
            handle = handle or await self._keep(content, data, lasting)
            text = await off_loop(
                size, lambda: render_truncated(data, notes, limit, handle, window)
            )
        return _result(text, content)

    async def within_turn(self, answers: list[Answer], state: TurnState) -> list[Result]:
        """Short results stay whole, and the long ones share what is left of the turn's room."""
        room = max(self._settings["max_turn_chars"], self._settings["max_result_chars"])
        results = [answer.result for answer in answers]
        for position in sorted(range(len(results)), key=lambda each: len(results[each].content)):
            result, content = results[position], answers[position].content
            share = max((room - state.chars_used) // max(state.calls_left, 1), _LEAST_SHARE)
            if len(result.content) > share and content:
                result.content = (await self.shown(content, share)).content
            result.content = clip(result.content, share)
            state.chars_used += len(result.content)
            state.calls_left -= 1
        return results

    async def _read(self, prepared: PreparedCall, outcome: Outcome) -> Content:
        call = prepared.call
        if not isinstance(content := outcome.value, Content):
            content = await read_pages(prepared, outcome, self._run)
        if content.origin is None:
            owners, arguments = prepared.login.credentials.owners, prepared.arguments.given
            is_wrapped = call.view is not None
            origin = Origin(
                prepared.tool.name, owners, arguments, call.next_url, call.select, is_wrapped
            )
            content = replace(content, origin=origin)
        # A model cannot lift the rule's selection, which may be there to hide something.
        expression = prepared.tool.rule.select if call.select is None else call.select
        if expression and not content.is_error and content.readable is None:
            whole = content.data
            chosen = await off_loop(content.size, lambda: select(whole, expression))
            content = replace(content, data=chosen, handle="", window=None)
        return content

    async def _keep(self, content: Content, data: Any, notes: JsonObject) -> str:
        assert content.origin is not None
        lasting = {key: note for key, note in notes.items() if key != "cached"}
        whole = content.whole if content.window else data
        return await self._handles.keep(Stored(content.origin, whole, lasting, size=content.size))

    async def _page_notes(self, content: Content) -> JsonObject:
        page, origin = content.page, content.origin
        if page is None or origin is None:
            return {}
        is_news = page.total is not None and (page.has_more or page.total != page.count)
        total = {"total": page.total} if is_news else {}
        if not page.has_more:
            return total
        if not (page.arguments or page.url):
            return {"more_pages": "yes, but the call for the next one is not known"} | total
        selecting = _selecting(content.window or Window())
        call: JsonObject = {"tool": origin.tool, "arguments": page.arguments}
        if origin.is_wrapped:
            wrapped = {"name": origin.tool, "arguments": page.arguments} | selecting
            call = {"tool": "call_tool", "arguments": wrapped}
        is_long = len(json.encode(call)) > max(self._settings["max_result_chars"] // 8, 100)
        if page.url or is_long or (selecting and not origin.is_wrapped):
            following = replace(origin, arguments=page.arguments or origin.arguments, url=page.url)
            handle = await self._handles.keep(Stored(origin, next_page=following))
            call = {"tool": "read_result", "arguments": {"handle": handle} | selecting}
        return {"more_pages": "yes" if page.is_certain else "maybe", "next_page": call} | total


def _selecting(window: Window) -> JsonObject:
    return {"select": window.select} if window.select else {}


def _result(text: str, content: Content) -> Result:
    result = Result(text, content.is_error, None, content.data, content.images)
    if content.outcome and (response := content.outcome.response):
        result.status = response.status
        result.headers = content.outcome.secrets.mask_data(response.headers)
    return result
