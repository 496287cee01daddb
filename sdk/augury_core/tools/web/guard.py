"""Which addresses may be fetched."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from augury_core.tools.settings import WebSettings
from augury_core.tools.tool import Refusal, ToolError

# Where clouds hand out credentials. These stay refused when private addresses are allowed.
_METADATA = [
    ip_network(network)
    for network in ("169.254.0.0/16", "fe80::/10", "fd00:ec2::/32", "100.100.100.200", "168.63.129.16")
]
_CARRIES_IPV4 = [ip_network(network) for network in ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")]
# Older Pythons take these for public.
_NOT_PUBLIC = [ip_network(network) for network in ("192.0.0.0/24", "fec0::/10", "64:ff9b:1::/48")]


def checked_url(text: str, settings: WebSettings) -> httpx.URL:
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
    if any(_within(host, domain) for domain in settings.deny_domains):
        raise Refusal(f"{host} is denied (tools.web.deny_domains).")
    if settings.allow_domains and not any(_within(host, domain) for domain in settings.allow_domains):
        raise Refusal(f"{host} is not allowed. Allowed domains: {', '.join(settings.allow_domains)}.")
    with suppress(ValueError):
        check_address(host, "127.0.0.1" if _within(host, "localhost") else host, settings)
    return url


def _within(host: str, domain: str) -> bool:
    domain = domain.strip().lstrip("*").strip(".").lower()
    if not domain.isascii():
        with suppress(httpx.InvalidURL):
            domain = httpx.URL(scheme="https", host=domain).raw_host.decode("ascii")
    return not domain or host == domain or host.endswith(f".{domain}")


def check_address(host: str, text: str, settings: WebSettings) -> None:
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
