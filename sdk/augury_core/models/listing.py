"""The models that a provider offers."""

from urllib.parse import quote

from augury_core.backend import ModelSettings
from augury_core.deadline import Deadline
from augury_core.models.access import endpoint
from augury_core.models.failures import Failure
from augury_core.models.fields import member
from augury_core.models.providers import Provider

TIMEOUT = 10
_MOST_PAGES = 50


async def list_models(provider: Provider, settings: ModelSettings) -> dict[str, str]:
    """Each model's name at the provider, and its name for people."""
    server = endpoint(provider, settings)
    deadline = Deadline(TIMEOUT, f"{provider.title}'s list of models")
    names: dict[str, str] = {}
    path = "/models"
    try:
        for _ in range(_MOST_PAGES):
            page = await deadline.guard(server.get(path))
            for entry in member(page, "data", list):
                if id := member(entry, "id", str).strip():
                    names[id] = member(entry, "display_name", str) or member(entry, "name", str) or id
            if not (page.get("has_more") and (last := member(page, "last_id", str))):
                break
            path = f"/models?after_id={quote(last, safe='')}"
    except Failure as failure:
        raise failure.error(provider.title, server.address, server.key.advice) from None
    return names
