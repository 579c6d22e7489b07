"""Fetches the further pages that `pages=` asks for."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from apibelt.converters.pagination.join import Joined
from apibelt.converters.pagination.next_page import Page
from apibelt.converters.pagination.signals import find_items
from apibelt.converters.responses.decode import Decoded
from apibelt.core.json import as_list, get_at
from apibelt.executor.calls import Job
from apibelt.net.body import MAX_RESPONSE_BYTES
from apibelt.net.models import status_text

# Filtered scans can give empty pages for a while. Guessed pages get one second chance.
_FRUITLESS_PAGES = {True: 10, False: 2}


async def add_pages(
    job: Job,
    reading: Decoded,
    page: Page,
    pages: int,
    fetch: Callable[[Job], Awaitable[tuple[Decoded, Page]]],
) -> tuple[Page, int]:
    """Joins later pages into `reading`. Returns where things stand then, and the bytes read."""
    joined, size, fruitless = Joined(reading.data), job.size, 0
    asked: set[str] = set()
    is_from_the_start = page.is_first
    for _ in range(pages - 1):
        arguments = page.arguments or page.untried
        target = repr((arguments, page.url))
        if not (arguments or page.url) or target in asked or size > MAX_RESPONSE_BYTES:
            break
        asked.add(target)
        call = replace(job.call, arguments=arguments or job.given)
        job = Job(call, job.caller, job.endpoint, page.url)
        following, next_page = await fetch(job)
        if job.is_error:
            cause = status_text(job.response.status) if job.response else job.error
            reading.notes["incomplete"] = job.secrets.mask(f"A later page failed: {cause}")
            break
        joined.add(following.data, is_new=page.is_certain)
        reading.notes = following.notes | reading.notes
        page, size = replace(next_page, total=next_page.total or page.total), size + job.size
        fruitless = 0 if joined.has_grown else fruitless + 1
        if fruitless >= _FRUITLESS_PAGES[page.is_certain]:
            page = page if page.is_certain else Page(total=page.total)
            break
    reading.data = joined.data
    count = len(as_list(get_at(joined.data, find_items(joined.data) or ())))
    if is_from_the_start and not page.has_more and 0 < count < (page.total or 0):
        reading.notes.setdefault("incomplete", "The pages ended before the total was reached.")
    return replace(page, count=count), size
