"""Reads every row of a search, also from a server whose pages are not steady or that stops at some offset.

A search is first read as the server pages it, which is nearly always enough. If that may have missed a row, it is read
again in a stated order, then in shorter periods of `_lastUpdated`, and last of all again and again in large pages.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from wardwatch.adapters.fhir.http import Response, ServerError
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
    # This is asked instead, if the server does not take this query.
    fallback: "_Query | None" = None

    def covers(self, stamp: datetime) -> bool:
        return (self.start is None or self.start <= stamp) and (self.end is None or stamp < self.end)


@dataclass
class _Progress:
    """What one reading of a query's pages has found."""

    rows: dict[str, datetime | None] = field(default_factory=dict)
    # The pages have come this far into the server's list of matches.
    position: int = 0
    total: int | None = None
    last_id: str = ""
    # Each page is known by a hash of its ids.
    page_hashes: set[int] = field(default_factory=set)
    has_links: bool = False
    is_by_offset: bool = False
    # Rows have changed places between pages, so some may have been on none.
    has_moved: bool = False
    repeats_a_page: bool = False
    has_ended: bool = False
    # This is the server's refusal of a page after the first.
    refusal: ServerError | None = None

    @property
    def is_whole(self) -> bool:
        """Whether the pages have certainly held every row."""
        is_short = len(self.page_hashes) > 1 and len(self.rows) < (self.total or 0)
        return self.has_ended and not self.has_moved and not is_short

    @property
    def lacks_offsets(self) -> bool:
        """Whether a server without links has refused or ignored the first `_offset`."""
        return not self.has_links and len(self.page_hashes) == 1 and (self.repeats_a_page or bool(self.refusal))

    def add(self, page: Searchset, overlaps: bool) -> None:
        """Note a page. One that `overlaps` was asked to start with the last row of the page before."""
        ids = list(page.rows)
        page_hash = hash(frozenset(ids))
        # An overlapping page of one row holds nothing new, and only shows that the list has ended.
        self.repeats_a_page = len(ids) > (1 if overlaps else 0) and page_hash in self.page_hashes
        if overlaps:
            self.has_moved |= ids[:1] != [self.last_id]
            ids = ids[1:]
        first_total = self.total or 0
        has_shrunk = len(self.rows) < first_total and len(page.rows) < (page.total or 0) < first_total
        self.has_moved |= has_shrunk or any(row_id in self.rows for row_id in ids)
        self.rows |= page.rows
        self.position += len(ids)
        if not self.page_hashes:
            self.total = page.total
        self.last_id = ids[-1] if ids else ""
        self.page_hashes.add(page_hash)
        self.has_links |= bool(page.next_link)


class Search:
    """Gives the pages of one search. A row may come more than once. Raises ServerError if some may be missing."""

    def __init__(
        self, base: str, kind: str, parameters: Mapping[str, str], get: Callable[[str], Response], links: NextLinks
    ) -> None:
        self._base = base
        self._kind = kind
        self._parameters = parameters
        self._get = get
        self._links = links

    def pages(self, page_size: int) -> Iterator[Response]:
        """Yield each response that holds rows, asking in other ways until none can be missing."""
        queries = [_Query(page_size)]
        while queries:
            query = queries.pop()
            progress = _Progress()
            try:
                yield from self._read(query, progress, gives_up_early=True)
            except ServerError as error:
                # Servers have many ways to say that they do not take a parameter.
                if query.fallback is None or progress.page_hashes or error.status == 429:
                    raise
                queries.append(query.fallback)
                continue
            if progress.is_whole:
                continue
            if others := _other_ways_to_ask(query, progress):
                queries += reversed(others)
            else:
                yield from self._read_until_whole(query)

    def _read_until_whole(self, query: _Query) -> Iterator[Response]:
        """As a last resort, read the query again and again, until the readings together hold every row."""
        query = replace(query, page_size=max(query.page_size, _LARGE_PAGE))
        all_ids: set[str] = set()
        earlier_order: list[str] = []
        for _ in range(_MOST_PASSES):
            progress = _Progress()
            yield from self._read(query, progress, gives_up_early=False)
            if progress.refusal:
                raise ServerError(f"the server does not give all the pages of a search: {progress.refusal}")
            if progress.repeats_a_page:
                raise ServerError("the server repeats a page of the search")
            all_ids.update(progress.rows)
            if progress.is_whole or len(all_ids) >= max(progress.position, progress.total or 0):
                return
            if list(progress.rows) == earlier_order and not progress.is_by_offset:
                # Its pages are steady, and it only lists some rows twice or counts some that it hides.
                return
            earlier_order = list(progress.rows)
        raise ServerError("rows keep moving between the pages of a search, so some may be missing")

    def _read(self, query: _Query, progress: _Progress, gives_up_early: bool) -> Iterator[Response]:
        """Yield a query's pages, and note in `progress` what they show."""
        first_url = self._url(query)
        url = first_url
        response = self._get(url)
        page = read_searchset(response.body, self._kind)
        overlaps = False
        followed = set()
        while True:
            yield response
            if page.is_incomplete:
                raise ServerError("the server says that its answer to a search is incomplete")
            progress.add(page, overlaps)
            link = page.next_link or _link_by_offset(first_url, page, query, progress)
            is_hopeless = progress.has_moved and progress.is_by_offset
            if progress.repeats_a_page or (link and gives_up_early and is_hopeless):
                return
            if not link:
                progress.has_ended = True
                return
            if (url, link) in followed:
                raise ServerError("the pages of a search form a loop")
            followed.add((url, link))
            offset = _OFFSET.search(link)
            progress.is_by_offset |= bool(offset)
            # When an earlier row drops out, the rest move up and one is skipped. Only an overlap shows that.
            overlaps = offset is not None and int(offset[0]) == progress.position and len(page.rows) > 1
            if overlaps:
                link = _OFFSET.sub(str(progress.position - 1), link)
            try:
                url, response, page = self._links.follow(link, url, self._kind)
            except ServerError as error:
                if not error.is_refusal:
                    raise
                progress.refusal = error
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


def _link_by_offset(first_url: str, page: Searchset, query: _Query, progress: _Progress) -> str:
    """Some servers give no links, and then only a full page or the total shows that there may be more."""
    has_more = len(page.rows) == query.page_size or (progress.last_id and progress.position < (page.total or 0))
    return f"{first_url}&_offset={progress.position}" if has_more and not progress.has_links else ""


def _other_ways_to_ask(query: _Query, progress: _Progress) -> list[_Query]:
    """Return queries that together cover one whose pass was not whole, or none if nothing is left to try."""
    if progress.lacks_offsets and query.page_size <= len(progress.rows) < _LARGEST_PAGE:
        return [replace(query, page_size=2 * query.page_size)]
    middle = _split_time(query, progress)
    # A sorted search that was only cut short needs no other order.
    if query.untried_sorts and (progress.has_moved or not query.sort or not middle):
        rest = replace(query, untried_sorts=query.untried_sorts[1:])
        return [replace(rest, sort=query.untried_sorts[0], fallback=rest)]
    if not middle:
        return []
    whole = replace(query, may_split=False)
    return [replace(query, end=middle, fallback=whole), replace(query, start=middle, fallback=whole)]


def _split_time(query: _Query, progress: _Progress) -> datetime | None:
    """Return a time that splits the query's period in two, if the server's time stamps allow one."""
    stamps = sorted({_in_whole_milliseconds(stamp) for stamp in progress.rows.values() if stamp})
    # A stamp outside the period shows that the server ignores its bounds.
    if not (query.may_split and stamps and query.covers(stamps[0]) and query.covers(stamps[-1])):
        return None
    median = stamps[len(stamps) // 2]
    candidates = (median, median + _MILLISECOND)
    return next((time for time in candidates if query.covers(time) and time != query.start), None)


def _in_whole_milliseconds(stamp: datetime) -> datetime:
    """Servers index their stamps no more finely than this."""
    return stamp.astimezone(UTC).replace(microsecond=stamp.microsecond // 1000 * 1000)
