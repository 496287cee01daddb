"""The two web tools as agents are offered them. Their code, and httpx with it, loads at the first call."""

from typing import TYPE_CHECKING

from augury_core.tools.arguments import tool
from augury_core.tools.settings import WebSettings
from augury_core.tools.tool import Action, Tool

if TYPE_CHECKING:
    from augury_core.tools.web.network import Network


def web_tools(settings: WebSettings, network: "Network | None") -> list[Tool]:
    def fetch_url(url: str) -> Action:
        from augury_core.tools.web.fetch import fetch

        return fetch(url, settings, network)

    def web_search(query: str, max_results: int = settings.max_results) -> Action:
        from augury_core.tools.web.search import search

        return search(query, max_results, settings, network)

    return [
        tool("fetch_url", "Get a web page's text.", fetch_url, url=str),
        tool("web_search", "Search the web.", web_search, query=str, max_results=int),
    ]
