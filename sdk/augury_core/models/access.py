"""From a provider and a user's settings to the address, the key and the back end."""

import re
from urllib.parse import urlsplit

from augury_core.backend import ModelSettings
from augury_core.errors import AuthenticationError, ValidationError
from augury_core.keys import Key, key_for
from augury_core.models.anthropic import VERSION_HEADER, AnthropicBackend
from augury_core.models.endpoint import Endpoint
from augury_core.models.http_backend import HTTPBackend
from augury_core.models.openai import OpenAIBackend
from augury_core.models.providers import Provider


def backend(provider: Provider, model: str, settings: ModelSettings) -> HTTPBackend:
    kind = AnthropicBackend if provider.prefix == "anthropic" else OpenAIBackend
    return kind(f"{provider.prefix}:{model}", model, endpoint(provider, settings), settings.params)


def endpoint(provider: Provider, settings: ModelSettings) -> Endpoint:
    url = _base_url(provider, settings)
    host = urlsplit(url).hostname or ""
    key = _key(provider, settings, needed=host == urlsplit(provider.url).hostname)
    if provider.prefix == "anthropic":
        return Endpoint(url, key, {**VERSION_HEADER, **settings.headers}, key_header="x-api-key")
    # Azure takes a fixed key in a header of its own, and a token in the usual one.
    azure_key = host.endswith(".azure.com") and not callable(key.given)
    return Endpoint(url, key, settings.headers, key_header="api-key" if azure_key else "authorization")


def _key(provider: Provider, settings: ModelSettings, *, needed: bool) -> Key:
    """``needed`` is false for a server of the user's own, which may take no key."""
    key = key_for(settings, provider.title, provider.key_variable)
    if key.identity:
        return key
    if provider.prefix == "nous_oauth":
        from augury_core.models import nous

        return nous.key(settings.client_id)
    in_headers = {"authorization", "x-api-key"} & {str(name).lower() for name in settings.headers}
    if needed and key.variable and not in_headers:
        raise AuthenticationError(
            f"{provider.title} needs a key. Set {provider.key_variable}, or pass api_key=. "
            'The model "local" needs none.'
        )
    return key


def _base_url(provider: Provider, settings: ModelSettings) -> str:
    url = provider.custom_url(settings) or provider.url
    if provider.prefix == "ollama" and "://" not in url:
        # Ollama's own variable holds a host, with or without a port.
        url = f"http://{url}" if re.search(r":\d+(/|$)", url) else f"http://{url}:11434"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not valid or " " in parts.netloc:
        source = "The base URL (api_url)" if settings.api_url else provider.url_variable
        raise ValidationError(
            f"{source} must be a web address with http:// or https://, such as {provider.url}."
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/messages")
    if provider.prefix in ("anthropic", "ollama") and not path.endswith("/v1"):
        path += "/v1"
    return parts._replace(path=path).geturl()
