"""Reads every row of a search, also from a server whose pages are not steady or that stops at some offset.

A search is first read as the server pages it, which is nearly always enough. If that may have missed a row, it is read
again in a stated order, then in shorter periods of `_lastUpdated`, and last of all again and again in large pages.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from wardwatch.adapters.fhir.http import Answer, ServerError
from wardwatch.adapters.fhir.next_links import NextLinks
from wardwatch.adapters.fhir.searchsets import Searchset, read_searchset
from wardwatch.adapters.presentation.wording import iso_time

# Under the first, Medplum pages by a cursor that has no limit. The others leave no ties.
_SORTS = ("_lastUpdated", "_lastUpdated,_id", "_id")
_OFFSET = re.compile(r"(?<=[?&]_offset=)\d{1,12}(?=&|$)")
_LARGE_PAGE = 1000
_LARGEST_PAGE = 4000
_MOST_PASSES = 20
_MILLISECOND = timedelta(milliseconds=1)


@dataclass(frozen=True)
class _Query:
    """One way to ask for the search's rows, or for those that were last updated in some period."""

    page_size: int
    sort: str = ""
    untried_sorts: tuple[str, ...] = _SORTS
    start: datetime | None = None
    end: datetime | None = None
    may_split: bool = True
    # What to ask instead, if the server does not take this.
    fallback: "_Query | None" = None

    def covers(self, stamp: datetime) -> bool:
        return (self.start is None or self.start <= stamp) and (self.end is None or stamp < self.end)


@dataclass
class _Pass:
    """What one reading of a query's pages has found."""

    rows: dict[str, datetime | None] = field(default_factory=dict)
    # How far into the server's list of matches the pages have come.
    position: int = 0
    total: int | None = None
    last_id: str = ""
    pages: set[int] = field(default_factory=set)
    has_links: bool = False
    is_by_offset: bool = False
    # Rows have changed places between pages, so some may have been on none.
    has_moved: bool = False
    repeats_a_page: bool = False
    has_ended: bool = False
    # The server's refusal of a page after the first.
    refusal: ServerError | None = None

    @property
    def is_whole(self) -> bool:
        is_short = len(self.pages) > 1 and len(self.rows) < (self.total or 0)
        return self.has_ended and not self.has_moved and not is_short

    @property
    def lacks_offsets(self) -> bool:
        """Whether a server without links has refused or ignored the first `_offset`."""
        return not self.has_links and len(self.pages) == 1 and (self.repeats_a_page or bool(self.refusal))

    def add(self, page: Searchset, overlaps: bool) -> None:
        """Note a page. One that `overlaps` was asked to start with the last row of the page before."""
        ids = list(page.rows)
        signature = hash(frozenset(ids))
        # An overlapping page of one row holds nothing new, and only shows that the list has ended.
        self.repeats_a_page = len(ids) > (1 if overlaps else 0) and signature in self.pages
        if overlaps:
            self.has_moved |= ids[:1] != [self.last_id]
            ids = ids[1:]
        has_shrunk = len(self.rows) < (self.total or 0) and len(page.rows) < (page.total or 0) < (self.total or 0)
        self.has_moved |= has_shrunk or any(each in self.rows for each in ids)
        self.rows |= page.rows
        self.position += len(ids)
        self.total = self.total if self.pages else page.total
        self.last_id = ids[-1] if ids else ""
        self.pages.add(signature)
        self.has_links |= bool(page.next_link)


class Search:
    """Gives the pages of one search. A row may come more than once. Raises ServerError if some may be missing."""

    def __init__(
        self, base: str, kind: str, parameters: Mapping[str, str], get: Callable[[str], Answer], links: NextLinks
    ) -> None:
        self._base = base
        self._kind = kind
        self._parameters = parameters
        self._get = get
        self._links = links

    def pages(self, page_size: int) -> Iterator[Answer]:
        queries = [_Query(page_size)]
        while queries:
            query = queries.pop()
            found = _Pass()
            try:
                yield from self._read(query, found, gives_up_early=True)
            except ServerError as error:
                # Servers have many ways to say that they do not take a parameter.
                if query.fallback is None or found.pages or error.status == 429:
                    raise
                queries.append(query.fallback)
                continue
            if found.is_whole:
                continue
            if others := _other_ways_to_ask(query, found):
                queries += reversed(others)
            else:
                yield from self._read_until_all_are_seen(query)

    def _read_until_all_are_seen(self, query: _Query) -> Iterator[Answer]:
        query = replace(query, page_size=max(query.page_size, _LARGE_PAGE))
        seen: set[str] = set()
        earlier_order: list[str] = []
        for _ in range(_MOST_PASSES):
            found = _Pass()
            yield from self._read(query, found, gives_up_early=False)
            if found.refusal:
                raise ServerError(f"the server does not give all the pages of a search: {found.refusal}")
            if found.repeats_a_page:
                raise ServerError("the server repeats a page of the search")
            seen.update(found.rows)
            if found.is_whole or len(seen) >= max(found.position, found.total or 0):
                return
            if list(found.rows) == earlier_order and not found.is_by_offset:
                return  # its pages are steady, and it only lists some rows twice or counts some that it hides
            earlier_order = list(found.rows)
        raise ServerError("rows keep moving between the pages of a search, so some may be missing")

    def _read(self, query: _Query, found: _Pass, gives_up_early: bool) -> Iterator[Answer]:
        """Give a query's pages, and note in `found` what they show."""
        first_url = url = self._url(query)
        answer = self._get(url)
        page = read_searchset(answer.body, self._kind)
        overlaps = False
        followed = set()
        while True:
            yield answer
            if page.is_incomplete:
                raise ServerError("the server says that its answer to a search is incomplete")
            found.add(page, overlaps)
            link = page.next_link or _link_by_offset(first_url, page, query, found)
            if found.repeats_a_page or (link and gives_up_early and found.has_moved and found.is_by_offset):
                return
            if not link:
                found.has_ended = True
                return
            if (url, link) in followed:
                raise ServerError("the pages of a search form a loop")
            followed.add((url, link))
            offset = _OFFSET.search(link)
            found.is_by_offset |= bool(offset)
            # When an earlier row drops out, the rest move up and one is skipped. Only an overlap shows that.
            overlaps = offset is not None and int(offset[0]) == found.position and len(page.rows) > 1
            if overlaps:
                link = _OFFSET.sub(str(found.position - 1), link)
            try:
                url, answer, page = self._links.follow(link, url, self._kind)
            except ServerError as error:
                if not error.is_refusal:
                    raise
                found.refusal = error
                return

    def _url(self, query: _Query) -> str:
        parameters = dict(self._parameters)
        if query.start:
            parameters["_lastUpdated"] = f"ge{iso_time(query.start)}"
        if query.sort:
            parameters["_sort"] = query.sort
        pairs = list(parameters.items())
        if query.end:
            pairs.append(("_lastUpdated", f"lt{iso_time(query.end)}"))
        return f"{self._base}/{self._kind}?{urlencode([*pairs, ('_count', query.page_size)])}"


def _link_by_offset(first_url: str, page: Searchset, query: _Query, found: _Pass) -> str:
    """Some servers give no links, and then only a full page or the total shows that there may be more."""
    has_more = len(page.rows) == query.page_size or (found.last_id and found.position < (page.total or 0))
    return f"{first_url}&_offset={found.position}" if has_more and not found.has_links else ""


def _other_ways_to_ask(query: _Query, found: _Pass) -> list[_Query]:
    """Return queries that together cover one whose pass was not whole, or none if nothing is left to try."""
    if found.lacks_offsets and query.page_size <= len(found.rows) < _LARGEST_PAGE:
        return [replace(query, page_size=2 * query.page_size)]
    middle = _middle(query, found)
    # A sorted search that was only cut short needs no other order.
    if query.untried_sorts and (found.has_moved or not query.sort or not middle):
        rest = replace(query, untried_sorts=query.untried_sorts[1:])
        return [replace(rest, sort=query.untried_sorts[0], fallback=rest)]
    if not middle:
        return []
    whole = replace(query, may_split=False)
    return [replace(query, end=middle, fallback=whole), replace(query, start=middle, fallback=whole)]


def _middle(query: _Query, found: _Pass) -> datetime | None:
    """Return a time that splits the query's period in two, if the server's time stamps allow one."""
    stamps = sorted({_in_whole_milliseconds(each) for each in found.rows.values() if each})
    # A stamp outside the period shows that the server ignores its bounds.
    if not (query.may_split and stamps and query.covers(stamps[0]) and query.covers(stamps[-1])):
        return None
    median = stamps[len(stamps) // 2]
    return next((each for each in (median, median + _MILLISECOND) if query.covers(each) and each != query.start), None)


def _in_whole_milliseconds(stamp: datetime) -> datetime:
    """Servers index their stamps no more finely than this."""
    return stamp.astimezone(UTC).replace(microsecond=stamp.microsecond // 1000 * 1000)
