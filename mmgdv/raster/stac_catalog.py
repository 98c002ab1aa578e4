"""Listing the items of a STAC item, item collection, static catalog or API, with pystac-client."""

import codecs
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urljoin, urlsplit

import numpy as np
import shapely
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from requests import Request, Response
from urllib3 import Retry

from mmgdv.errors import RasterError
from mmgdv.raster.io import read_file_bytes
from mmgdv.raster.locations import get_origin, is_http_url, parse_location
from mmgdv.raster.network import (
    MAX_REMOTE_READS,
    RETRIED_STATUSES,
    capture_library_logs,
    classify_failure,
    describe_status,
    get_number_option,
    get_option,
)
from mmgdv.utils.redaction import redact_urls
from mmgdv.vector.crs import Geometries

MAX_ITEM_COUNT = 20_000
MAX_DOCUMENT_BYTES = 64 << 20
_PAGE_SIZE = 100
_MIN_SEARCH_SIDE_DEGREES, _MAX_SEARCH_COUNT = 0.5, 200
_MAX_RETRY_AFTER_SECONDS = 60
_TIMEOUT_OPTIONS = ("GDAL_HTTP_CONNECTTIMEOUT", "GDAL_HTTP_LOW_SPEED_TIME")

Document = dict[str, Any]


class UnknownContentError(RasterError):
    """A URL may be a raster: its response is not JSON, or needs credentials that only GDAL has."""


class Item(NamedTuple):
    """A STAC item, and the URL or path against which its links are resolved."""

    document: Document
    base: str


class CatalogReader:
    """Lists the items at or below ``root``, a URL or an absolute path.

    The credentials in ``root`` and in ``GDAL_HTTP_BEARER`` are sent only to the origin of ``root``.

    Args:
        area: A tree of the longitude-latitude shapes that limit the search, or None.
    """

    def __init__(self, root: str, area: shapely.STRtree | None) -> None:
        self.root, self._area = root, area
        retry = Retry(
            int(get_number_option("GDAL_HTTP_MAX_RETRY")),
            backoff_factor=get_number_option("GDAL_HTTP_RETRY_DELAY"),
            status_forcelist=RETRIED_STATUSES,
            allowed_methods=None,  # A search does not modify anything, even as a POST request.
            raise_on_status=False,
            retry_after_max=_MAX_RETRY_AFTER_SECONDS,
        )
        connect_seconds, read_seconds = map(get_number_option, _TIMEOUT_OPTIONS)
        self._io = StacApiIO(
            request_modifier=self._authorize,
            timeout=(connect_seconds, 4 * read_seconds),  # A search takes longer than a file read.
            max_retries=retry,
        )
        self._io.session.hooks["response"].append(_read_limited_body)

    def list_items(self) -> list[Item]:
        items: list[Item] = []
        pending, visited = [self.root], {self.root}
        with self._io.session, ThreadPoolExecutor(MAX_REMOTE_READS) as pool:
            while pending:
                results, pending = pool.map(self._visit, pending), []
                for new_items, links in results:
                    items += new_items
                    pending += [link for link in dict.fromkeys(links) if link not in visited]
                    visited.update(links)
                    self._validate_count(max(len(items), len(visited)))
        return items

    def resolve_href(self, href: str, base: str) -> str:
        """Return the URL or local path of ``href``. A remote document cannot name a local file."""
        if is_http_url(href) or href.startswith("s3://"):
            return href
        if "://" not in base:
            path = os.path.normpath(Path(base).parent / href.removeprefix("file://"))
            if not path.lstrip("/").startswith("vsi") and ":/" not in path:
                return path
        elif not urlsplit(href).scheme:
            scheme, _, address = base.partition("://")
            url = scheme + urljoin(f"http://{address}", href).removeprefix("http")
            return self._inherit_query(url)
        raise RasterError(
            f"{redact_urls(base)} refers to {redact_urls(href)}, which is not an HTTP or S3 URL or "
            "a relative path."
        )

    def is_root_origin(self, url: str) -> bool:
        return is_http_url(url) and get_origin(url) == get_origin(self.root)

    def _visit(self, location: str) -> tuple[list[Item], list[str]]:
        """Return the items at ``location``, and the locations of its children."""
        is_unknown = False
        with capture_library_logs():
            try:
                return self._read_location(location)
            except APIError as error:
                status = getattr(error, "status_code", None)
                reason = describe_status(status) if status else classify_failure(str(error))[0]
                is_unknown = status in (401, 403)
                if isinstance(cause := error.__context__, RasterError):  # from the response hook
                    reason, is_unknown = str(cause), isinstance(cause, UnknownContentError)
            except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
                reason = f"it is not valid JSON in UTF-8 ({error})"
            except AttributeError, LookupError, TypeError, ValueError:
                reason = "it is not a STAC item, collection, catalog or search"
        error_type = UnknownContentError if is_unknown and location == self.root else RasterError
        raise error_type(f"Cannot read {redact_urls(location)}: {reason}.")

    def _read_location(self, location: str) -> tuple[list[Item], list[str]]:
        if is_http_url(location) and urlsplit(location).path.rstrip("/").endswith(
            ("/search", "/items")
        ):
            return self._search(location), []
        document = self._read_document(location)
        links = [link for link in document.get("links", ()) if isinstance(link.get("href"), str)]

        def resolve_links(*relations: str) -> list[str]:
            hrefs = (link["href"] for link in links if link.get("rel") in relations)
            return [self._inherit_query(self.resolve_href(href, location)) for href in hrefs]

        match document["type"]:
            case "Feature":
                return [Item(document, location)], []
            case "FeatureCollection":
                items = [Item(feature, location) for feature in document["features"]]
                return items, resolve_links("next") if is_http_url(location) else []
            case "Collection" | "Catalog":
                endpoints = resolve_links("items") or resolve_links("search")
                if endpoints and is_http_url(location) and is_http_url(endpoints[0]):
                    return self._search(endpoints[0]), []
                return [], resolve_links("item", "child") if self._touches_area(document) else []
        raise ValueError

    def _read_document(self, location: str) -> Document:
        if is_http_url(location):
            return json.loads(self._io.request(location).encode())
        content = read_file_bytes(parse_location(location, False), MAX_DOCUMENT_BYTES + 1)
        if len(content) > MAX_DOCUMENT_BYTES:
            raise RasterError(f"{location} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MB.")
        return json.loads(content)

    def _search(self, url: str) -> list[Item]:
        """Return all pages of results. The parameters in ``url`` take precedence over ours."""
        provided = parse_qs(urlsplit(url).query).keys()
        parameters = {} if "limit" in provided else {"limit": str(_PAGE_SIZE)}
        searches = [parameters]
        if self._area is not None and not provided & {"bbox", "intersects"}:
            boxes = _plan_search_boxes(self._area)
            searches = [parameters | {"bbox": ",".join(map(str, box))} for box in boxes]
        items = {}
        for search in searches:
            result_count = 0
            for page in self._io.get_pages(url, "GET", search):
                for feature in page["features"]:
                    items[feature.get("collection"), feature["id"]] = Item(feature, url)
                result_count += len(page["features"])
                self._validate_count(max(len(items), result_count, page.get("numberMatched") or 0))
        return list(items.values())

    def _touches_area(self, document: Document) -> bool:
        """Return whether a collection's extent may intersect the area."""
        if self._area is None or not (extent := document.get("extent")):
            return True
        # The first box should contain the others, but in some published collections it does not.
        corners = np.array([np.reshape(box, (2, -1))[:, :2] for box in extent["spatial"]["bbox"]])
        west, south, east, north = corners.reshape(-1, 4).T
        boxes = shapely.box(west, south, east, north)
        return bool((west > east).any() or self._area.query(boxes).size)

    def _inherit_query(self, url: str) -> str:
        """Add the query of ``root``, which may be a signature or a filter, if ``url`` has none."""
        query = urlsplit(self.root).query
        return f"{url}?{query}" if query and "?" not in url and self.is_root_origin(url) else url

    def _authorize(self, request: Request) -> Request:
        if self.is_root_origin(url := str(request.url)):
            if (root := urlsplit(self.root)).username:
                request.url = urlsplit(url)._replace(netloc=root.netloc).geturl()
            elif token := get_option("GDAL_HTTP_BEARER"):
                request.headers = {**request.headers, "Authorization": f"Bearer {token}"}
        return request

    def _validate_count(self, count: int) -> None:
        if count > MAX_ITEM_COUNT:
            raise RasterError(
                f"{redact_urls(self.root)} has over {MAX_ITEM_COUNT:,} items. Pass a smaller "
                "--aoi, or a search such as .../search?collections=NAME&datetime=START/END."
            )


def _read_limited_body(response: Response, **_: object) -> None:
    """Read the body of ``response``, and stop early if it is not a JSON object or is too large."""
    body = bytearray()
    for chunk in response.iter_content(1 << 16):
        if (
            response.status_code == 200
            and not body
            and chunk.removeprefix(codecs.BOM_UTF8).lstrip()[:1] not in b"{"
        ):
            response.close()
            raise UnknownContentError("the response is not JSON")
        body += chunk
        if len(body) > MAX_DOCUMENT_BYTES:
            response.close()
            raise RasterError(f"the response is over the limit of {MAX_DOCUMENT_BYTES >> 20} MB")
    response._content = bytes(body)


def _plan_search_boxes(area: shapely.STRtree) -> list[tuple[float, ...]]:
    """Return the bounds of ``area`` in each cell of a grid, so a corridor matches few items."""
    west, south, east, north = shapely.total_bounds(area.geometries)
    side = _MIN_SEARCH_SIDE_DEGREES
    while True:
        x, y = np.meshgrid(np.arange(west, east + side, side), np.arange(south, north + side, side))
        cells = shapely.box(x, y, x + side, y + side).ravel()
        cell_indices, shape_indices = area.query(cells, "intersects")
        if len(unique_indices := np.unique(cell_indices)) <= _MAX_SEARCH_COUNT:
            break
        side *= 2
    parts: Geometries = cells[cell_indices] & area.geometries[shape_indices]
    bounds = [shapely.total_bounds(parts[cell_indices == index]) for index in unique_indices]
    padded = np.add(bounds, (-1e-5, -1e-5, 1e-5, 1e-5)).clip((-180, -90) * 2, (180, 90) * 2)
    return list(map(tuple, padded.round(6).tolist()))
