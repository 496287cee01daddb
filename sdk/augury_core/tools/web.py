"""The tools fetch_url and web_search, and the guard on where they may go."""

import asyncio
import html
import json
import os
import re
import socket
import zlib
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from itertools import islice
from urllib.parse import parse_qs

import httpx

from augury_core import secrets
from augury_core.errors import printable
from augury_core.events import Concern
from augury_core.runtime.text import one_line
from augury_core.tools.settings import WebSettings
from augury_core.tools.tool import Action, Refusal, ToolError

# Where clouds hand out credentials. These stay refused when private addresses are allowed.
_METADATA = [
    ip_network(network)
    for network in ("169.254.0.0/16", "fe80::/10", "fd00:ec2::/32", "100.100.100.200", "168.63.129.16")
]
_CARRIES_IPV4 = [ip_network(network) for network in ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")]
# Older Pythons take these for public.
_NOT_PUBLIC = [ip_network(network) for network in ("192.0.0.0/24", "fec0::/10", "64:ff9b:1::/48")]


def _checked_url(text: str, settings: WebSettings) -> httpx.URL:
    """``text`` as a URL, if all that can be told without resolving its host allows it."""
    try:
        url = httpx.URL(text.strip())
        host = url.raw_host.decode("ascii").lower().rstrip(".")
    except (httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"{text[:200]!r} is not a URL: {error}") from None
    if url.scheme not in ("http", "https") or not host:
        raise Refusal(f"Only http:// and https:// addresses can be fetched, not {text[:200]!r}.")
    if not re.fullmatch(r"[\w.:-]+", host) or not 0 <= (url.port or 0) < 2**16:
        raise ToolError(f"{text[:200]!r} has no valid host and port.")
    if any(_in_domain(host, domain) for domain in settings.deny_domains):
        raise Refusal(f"{host} is denied (tools.web.deny_domains).")
    if settings.allow_domains and not any(_in_domain(host, domain) for domain in settings.allow_domains):
        raise Refusal(f"{host} is not allowed. Allowed domains: {', '.join(settings.allow_domains)}.")
    with suppress(ValueError):
        _check_address(host, "127.0.0.1" if _in_domain(host, "localhost") else host, settings)
    return url


def _in_domain(host: str, domain: str) -> bool:
    domain = domain.strip().lstrip("*").strip(".").lower()
    if not domain.isascii():
        with suppress(httpx.InvalidURL):
            domain = httpx.URL(scheme="https", host=domain).raw_host.decode("ascii")
    return not domain or host == domain or host.endswith(f".{domain}")


def _check_address(host: str, text: str, settings: WebSettings) -> None:
    """Raises ``Refusal`` if ``host`` may not be reached at the IP address ``text``."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        carried = any(address in network for network in _CARRIES_IPV4)
        address = IPv4Address(address.packed[-4:]) if carried else address.sixtofour or address
    if str(address) in settings.deny_domains:
        raise Refusal(f"{host} is at {address}, which is denied (tools.web.deny_domains).")
    if any(address in network for network in _METADATA):
        raise Refusal(f"{host} is a link-local or cloud metadata address, which is never fetched.")
    special = address.is_multicast or address.is_reserved or any(address in net for net in _NOT_PUBLIC)
    if settings.block_private_ips and (special or not address.is_global):
        raise Refusal(f"{host} is at the private address {address} (tools.web.block_private_ips).")


MAX_BODY_BYTES = 2 * 2**20
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Augury)", "Accept-Encoding": "gzip"}
_tls = cache(httpx.create_ssl_context)


async def _resolve(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


@dataclass(frozen=True)
class WebPage:
    response: httpx.Response
    body: bytes
    cut: bool

    @property
    def text(self) -> str:
        try:
            return self.body.decode(self.response.charset_encoding or "utf-8-sig", "replace")
        except (LookupError, ValueError):
            return self.body.decode("utf-8-sig", "replace")


@dataclass(frozen=True)
class Network:
    resolve: Callable[[str, int], Awaitable[list[str]]] = _resolve
    transport: httpx.AsyncBaseTransport | None = None

    async def send(
        self, request: httpx.Request, max_bytes: int = MAX_BODY_BYTES, *, direct: bool = False
    ) -> WebPage:
        """One request on a connection of its own. ``direct`` goes past the environment's proxy."""
        request.headers.update(_HEADERS)
        verify = await asyncio.to_thread(_tls)
        async with httpx.AsyncClient(transport=self.transport, verify=verify, trust_env=not direct) as client:
            response = await client.send(request, stream=True)
            try:
                body = await _body(response, max_bytes + 1)
            finally:
                await response.aclose()
        return WebPage(response, body[:max_bytes], len(body) > max_bytes)


async def _body(response: httpx.Response, max_bytes: int) -> bytes:
    # httpx would inflate each chunk whole, and a few kilobytes can inflate to gigabytes.
    packed = response.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
    inflater, body = zlib.decompressobj(zlib.MAX_WBITS | 32), bytearray()
    assert isinstance(response.stream, httpx.AsyncByteStream)
    async for chunk in response.stream:
        body += inflater.decompress(chunk, max_bytes - len(body)) if packed else chunk
        if len(body) >= max_bytes or inflater.eof:
            break
    return bytes(body)


async def _within(seconds: float, host: str, work: Awaitable[str]) -> str:
    """The result of ``work``, or a ``ToolError`` that says how reaching ``host`` failed."""
    try:
        return await asyncio.wait_for(work, seconds)
    except asyncio.TimeoutError:
        raise ToolError(f"{host} timed out after {seconds:g} seconds.") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError, zlib.error) as error:
        raise ToolError(f"{host} could not be read: {str(error) or type(error).__name__}") from None


# Each branch runs to its end or to the end of the page, so that no input is scanned twice.
_MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|svg|template|noscript)\b.*?(?:</\1\s*>|\Z)|<[/!?]?([a-z]\w*)[^>]*>?",
    re.I | re.S,
)
_BLOCK = re.compile(r"p|div|br|hr|li|tr|h[1-6]|title|pre|table|section|article|blockquote|d[td]|[uo]l")


def page_text(page: str) -> str:
    """Without markup, scripts and styles, a line for each block. Preformatted text keeps its spaces."""
    pieces: list[str] = []
    at, preformatted = 0, False
    for markup in _MARKUP.finditer(page + "<p>"):
        text = html.unescape(re.sub(r"&#\d{9,}", "", page[at : markup.start()]))
        if not preformatted:
            text = re.sub(r"\s+", " ", text)
            text = text.lstrip() if not pieces or pieces[-1].endswith(("\n", " ")) else text
        at, tag = markup.end(), (markup[2] or "").lower()
        if tag == "pre":
            preformatted = not markup[0].startswith("</")
        if text := text + ("\n" if _BLOCK.fullmatch(tag) else " " if tag in ("td", "th") else ""):
            pieces.append(text)
    return "\n".join(line.rstrip() for line in "".join(pieces).split("\n") if line.strip())


MAX_REDIRECTS = 5


def fetch(address: str, settings: WebSettings, network: Network | None) -> Action:
    url, network = _checked_url(address, settings), network or Network()
    return Action(
        lambda: _within(settings.timeout_seconds, url.netloc.decode(), _fetch(url, settings, network)),
        Concern("web", True, f"Fetch {one_line(str(url))}", str(url)),
        writes=False,
    )


async def _fetch(url: httpx.URL, settings: WebSettings, network: Network) -> str:
    for redirects in range(MAX_REDIRECTS + 1):
        page = await _get(url, settings, network)
        if not page.response.has_redirect_location:
            text = await asyncio.to_thread(_readable, page, settings.max_bytes)
            if not page.response.is_success:
                raise ToolError(
                    f"{url} answered HTTP {page.response.status_code}. {one_line(text, 300)}".rstrip()
                )
            return (f"[redirected to {url}]\n" if redirects else "") + (text or "[empty page]")
        url = _checked_url(str(url.join(page.response.headers["location"])), settings)
    raise ToolError(f"Gave up after {MAX_REDIRECTS} redirects.")


async def _get(url: httpx.URL, settings: WebSettings, network: Network) -> WebPage:
    """Connects to an address that was checked. A second look-up of the name could give another."""
    host = url.raw_host.decode("ascii")
    addresses = await network.resolve(host, url.port or (443 if url.scheme == "https" else 80))
    for address in addresses:
        _check_address(host, address, settings)
    failure: Exception = ToolError(f"{host} has no address.")
    for address in addresses:
        request = httpx.Request(
            "GET",
            url.copy_with(host=address),
            headers={"Host": url.netloc.decode("ascii")},
            extensions={
                "sni_hostname": host,
                "timeout": {"connect": settings.timeout_seconds / min(len(addresses), 3)},
            },
        )
        try:
            return await network.send(request, max(MAX_BODY_BYTES, settings.max_bytes), direct=True)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            failure = error
    raise failure


def _readable(page: WebPage, max_bytes: int) -> str:
    kind, text = page.response.headers.get("content-type", "").partition(";")[0].lower(), page.text
    if "\0" in text[:8192] or kind == "application/pdf":
        return f"[not text: {kind or 'binary data'}]"
    data = (page_text(text) if "html" in kind else text).encode(errors="replace")
    kept = data[:max_bytes].decode(errors="ignore")
    return f"{secrets.before_cut(kept)}\n[the rest is cut]" if page.cut or len(data) > max_bytes else kept


_MAX_QUERY_CHARS = {"duckduckgo": 499, "tavily": 400}


_Hit = Sequence[str]
"""A title, an address and a snippet."""


def search(query: str, max_results: int, settings: WebSettings, network: Network | None) -> Action:
    provider, count = settings.search_provider, min(max_results, settings.max_results)
    line = printable(" ".join(query.split()))
    longest = _MAX_QUERY_CHARS.get(provider, 2000)
    if not 0 < len(line) <= longest or max_results < 1:
        raise ToolError(f"Give a query of 1 to {longest:,} characters, and max_results from 1.")
    request = _request(provider, line, count)

    async def results() -> str:
        page = await (network or Network()).send(request)
        if (status := page.response.status_code) != 200:
            raise ToolError(
                f"{provider} answered HTTP {status}.{_hint(provider, status)}{_reason(page.text)}"
            )
        hits = _duckduckgo_hits(page.text) if provider == "duckduckgo" else _json_hits(provider, page.text)
        return "\n\n".join(islice(_allowed(hits, settings), count)) or "No results."

    return Action(
        lambda: _within(settings.timeout_seconds, provider, results()),
        Concern("web", True, f"Search {provider} for {one_line(line)}", line),
        writes=False,
    )


def _allowed(hits: Iterable[_Hit], settings: WebSettings) -> Iterator[str]:
    for title, address, snippet in hits:
        with suppress(ToolError):
            url = str(_checked_url(address, settings))
            yield f"{one_line(title)}\n{url[:2000]}\n{one_line(snippet, 500)}".strip()


def _request(provider: str, query: str, count: int) -> httpx.Request:
    match provider:
        case "serper":
            key = secrets.remember(_variable(provider, "SERPER_API_KEY"))
            body = {"q": query, "num": count}
            return httpx.Request(
                "POST", "https://google.serper.dev/search", json=body, headers={"X-API-KEY": key}
            )
        case "tavily":
            headers = {"Authorization": f"Bearer {secrets.remember(_variable(provider, 'TAVILY_API_KEY'))}"}
            body = {"query": query, "max_results": count}
            return httpx.Request("POST", "https://api.tavily.com/search", json=body, headers=headers)
        case "searxng":
            server = _variable(provider, "SEARXNG_URL").rstrip("/").removesuffix("/search")
            # Its limiter turns away a request that names no language, or does not accept HTML.
            headers = {"Accept": "application/json, text/html;q=0.9", "Accept-Language": "en"}
            params = {"q": query, "format": "json"}
            return httpx.Request("GET", f"{server}/search", params=params, headers=headers)
    return httpx.Request("POST", "https://html.duckduckgo.com/html/", data={"q": query})


def _variable(provider: str, name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise ToolError(f"Searching with {provider} needs {name}, which is not set. Tell the human.")


def _hint(provider: str, status: int) -> str:
    if provider == "searxng" and status == 403:
        return " The server must list json under search.formats."
    if provider == "searxng" and status == 429:
        return " Its limiter must list this machine under pass_ip."
    if provider in ("serper", "tavily") and status in (401, 403):
        return f" Check {provider.upper()}_API_KEY."
    return " It limits automated searches; try again later." if status in (202, 403, 429) else ""


def _reason(text: str) -> str:
    """The provider's own words, from the body of an error: Tavily's, Serper's or SearXNG's."""
    with suppress(ValueError, RecursionError):
        match json.loads(text):
            case {"detail": {"error": str(said)}} | {"message": str(said)} | {"error": str(said)}:
                return f" It said: {one_line(secrets.mask(said), 300)}"
    return ""


def _json_hits(provider: str, text: str) -> list[_Hit]:
    results, url, snippet = (
        ("organic", "link", "snippet") if provider == "serper" else ("results", "url", "content")
    )
    try:
        body = json.loads(text)
        items = body.get(results, []) if provider == "serper" else body[results]
        if not items and (failed := body.get("unresponsive_engines")):
            engines = one_line(", ".join(f"{name} ({why})" for name, why, *_ in failed), 500)
            raise ToolError(f"The search failed, because these engines of {provider} did: {engines}.")
        return [[str(item.get(key) or "") for key in ("title", url, snippet)] for item in items]
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError):
        raise ToolError(f"{provider} sent something other than search results.{_reason(text)}") from None


def _duckduckgo_hits(page: str) -> Iterator[_Hit]:
    """DuckDuckGo has no search API, so this reads its page for browsers without scripts."""
    anchors = [part.partition("</a>")[0].partition(">") for part in page.split("<a ")[1:]]
    titles = [at for at, (attributes, _, _) in enumerate(anchors) if "result__a" in attributes]
    if not titles and re.search(r"""id=["']challenge-form""", page):
        raise ToolError("duckduckgo asked for proof of a human, and did not search. Try again later.")
    for start, end in zip(titles, [*titles[1:], len(anchors)], strict=False):
        attributes, _, title = anchors[start]
        href = re.search(r'href="([^"]*)', attributes)
        url = html.unescape(href[1]) if href else ""
        url = parse_qs(url.partition("?")[2]).get("uddg", [url])[0]
        snippets = (text for attributes, _, text in anchors[start:end] if "result__snippet" in attributes)
        if "duckduckgo.com/y.js" not in url:  # An advertisement.
            yield page_text(title), url, page_text(next(snippets, ""))
