"""The keys and tokens that this process knows of, so that they can be kept out of all it writes."""

import os
import re
import threading

MASK = "[secret]"
_SURELY_SECRET = re.compile(r"TOKEN(?![A-Z])|SECRET|PASSW|API_?KEY|WEBHOOK", re.IGNORECASE)
_PERHAPS_SECRET = re.compile(r"(?:^|_)(?:KEY|PAT)(?:_?\d+)?$", re.IGNORECASE)
_KEPT = 64
_lock = threading.Lock()
_learned: list[str] = []
_known: tuple[str, ...] = ()
"""Longest first, so that a secret that holds another is masked whole."""


def remember(secret: str) -> str:
    """Mask ``secret`` from now on, and return it.

    Local servers take placeholders such as ``ollama`` for a key. Masking those would damage ordinary text.
    """
    global _known
    bare = secret.strip()
    if len(bare) >= 8 and not (bare.isalpha() and len(bare) < 16) and bare not in _known:
        with _lock:
            # A gateway may give a fresh token for every call. Those from the start are the lasting keys.
            _learned[_KEPT:-_KEPT] = []
            _learned.append(bare)
            _known = tuple(sorted(_learned, key=len, reverse=True))
    return secret


def remember_environment() -> None:
    """Remember each variable whose name says that it is a secret, unless it holds a path or a number."""
    for name in list(os.environ):
        if (
            _is_secret(name)
            and not (value := os.environ.get(name, "")).isdecimal()
            and not os.path.exists(value)
        ):
            remember(value)


def _is_secret(name: str) -> bool:
    if _PERHAPS_SECRET.search(name) and not _SURELY_SECRET.search(name):
        return not re.fullmatch(r"[a-z_]{0,24}|[A-Z_]{0,24}", os.environ.get(name, ""))
    return bool(_SURELY_SECRET.search(name))


def any_known() -> bool:
    return bool(_known)


def mask(text: str) -> str:
    """``text`` without any known secret. It is the same object where there was none."""
    for secret in _known:
        if secret in text:
            text = text.replace(secret, MASK)
    return text


def mask_so_far(text: str) -> tuple[str, str]:
    """A stream's text in two parts: what can be shown, and an end that may prove to begin a secret."""
    text = mask(text)
    cut = len(text)
    for secret in _known:
        at = text.find(secret[0], max(0, len(text) - len(secret)), cut)
        while at >= 0 and not secret.startswith(text[at:]):
            at = text.find(secret[0], at + 1, cut)
        cut = cut if at < 0 else at
    return text[:cut], text[cut:]


def environment_without_secrets() -> dict[str, str]:
    """The environment for a command that an agent runs."""
    remember_environment()
    return {
        name: value
        for name, value in os.environ.items()
        if not (_SURELY_SECRET.search(name) or _PERHAPS_SECRET.search(name)) and mask(value) == value
    }
