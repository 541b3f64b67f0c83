"""Follows `next` links on the configured server, whichever host and base path they name."""

from collections.abc import Callable
from urllib.parse import urljoin, urlsplit

from wardwatch.adapters.fhir.http import Response, ServerError
from wardwatch.adapters.fhir.searchsets import Searchset, read_searchset

_DEEPEST_BASE_PATH = 8


class NextLinks:
    """Behind a gateway, a server writes links under its own address. Only the configured origin is ever asked."""

    def __init__(self, base: str, get: Callable[[str], Response]) -> None:
        self._base = urlsplit(base)
        self._get = get
        # This is the base path in the server's links, once a link has been followed without it.
        self._servers_base_path: str | None = None

    def follow(self, link: str, current_url: str, kind: str) -> tuple[str, Response, Searchset]:
        """Return the address at which the next page was found, and the page. Raises ServerError if there is none."""
        try:
            target = urlsplit(urljoin(current_url, link))
        except ValueError:
            raise ServerError("the link to the next page is not a URL") from None
        errors = []
        for path, servers_base_path in self._paths_to_try(target.path, bool(target.query), kind).items():
            url = self._base._replace(path=path, query=target.query).geturl()
            try:
                response = self._get(url)
                searchset = read_searchset(response.body, kind)
            except ServerError as error:
                errors.append(error)
                if error.status == 429:
                    break
            else:
                self._servers_base_path = servers_base_path
                return url, response, searchset
        # A 404 is most likely the answer at a wrong path, and so says least.
        raise min(errors, key=lambda error: error.status == 404)

    def _paths_to_try(self, path: str, has_query: bool, kind: str) -> dict[str, str | None]:
        """Return the paths that a link may mean, likeliest first, each with the base path that it replaces."""
        own_base_path = self._base.path
        if path.rstrip("/").endswith(f"/{kind}") and has_query:
            return {f"{own_base_path}/{kind}": None, path: None}
        segments = path.split("/")
        prefixes = ["/".join(segments[:count]) for count in range(1, min(len(segments), _DEEPEST_BASE_PATH) + 1)]
        # Without a query, the bare base would be a search for everything.
        if not has_query:
            prefixes = [prefix for prefix in prefixes if path.removeprefix(prefix).strip("/")]
        prefixes.sort(key=lambda prefix: (prefix != self._servers_base_path, prefix != own_base_path))
        paths: dict[str, str | None] = {own_base_path + path.removeprefix(prefix): prefix for prefix in prefixes}
        paths.setdefault(path, None)
        return paths
