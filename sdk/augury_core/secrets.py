"""The keys and tokens that this process knows of, so that they can be kept out of all it writes.

``mask`` is for what is only shown or compared, and cannot be undone. ``mask_reversibly`` is for what is
stored or sent to a model, and ``unmask`` undoes it. For data of any depth, that pair is ``masked`` and
``unmasked`` in ``events.codec``.
"""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path

MASK = "[secret]"
# No message for a model spells the mask, or the model would have been given it as text.
COPY_MASKS = "Copy each mask whole, with the tag in brackets after it, or leave it out."
LOST_TAG = f"The mask of a secret has lost its tag. {COPY_MASKS} If you meant a placeholder, use another."
MISFIT = "The secret behind a mask does not fit where the mask stands."
ENTRUSTED: ContextVar[str] = ContextVar("entrusted", default="")
"""The instruction of the run at hand. The program put its secrets there, so its functions get them back."""
_TAGGED = re.compile(r"\[secret\]\[[0-9a-f]{10}\]")
_PEM_BODY = re.compile(r"-----BEGIN[^-]*-----(.*?)-----END", re.S)
_SURELY_SECRET = re.compile(r"TOKEN(?![A-Z])|SECRET|PASSW|API_?KEY|WEBHOOK", re.IGNORECASE)
_PERHAPS_SECRET = re.compile(r"(?:^|_)(?:KEY|PAT)(?:_?\d+)?$", re.IGNORECASE)
CREDENTIAL_NAME = re.compile("auth|key|token|secret|password|cookie|^sig$|^code$", re.IGNORECASE)
"""Of a header, or of a parameter in a query or a request, that may hold a secret."""
_KEPT = 64
_lock = threading.Lock()
_learned: list[str] = []
_known: tuple[str, ...] = ()
"""Those and their other spellings. Longest first, so that a secret that holds another is masked whole."""


def remember(secret: str) -> str:
    """Mask ``secret`` from now on, and return it.

    Local servers take placeholders such as ``ollama`` for a key. Masking those would damage ordinary text.
    """
    global _known
    bare = secret.strip()
    if len(bare) >= 8 and not (bare.isalpha() and len(bare) < 16) and bare not in _learned:
        with _lock:
            # A gateway may give a fresh token for every call. Those from the start are the lasting keys.
            _learned[_KEPT:-_KEPT] = []
            _learned.append(bare)
            found = dict.fromkeys(form for each in _learned for form in (each, *_spellings(each)))
            _known = tuple(sorted(found, key=len, reverse=True))
    return secret


@lru_cache(maxsize=256)
def _spellings(secret: str) -> list[str]:
    """How JSON, ``repr`` and CSV escape it, and the lines of a PEM key, which a page of a file can part.

    Each gets a tag of its own, so that it comes back as it was written.
    """
    quoted = json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret), repr(f'"{secret}')[1:]
    lines = [line for body in _PEM_BODY.findall(secret) for line in re.split(r"\\+[rn]|\s", body)]
    return [*(each[1:-1] for each in quoted), secret.replace('"', '""'), *(x for x in lines if len(x) >= 12)]


def remember_environment() -> None:
    """Remember each variable whose name says that it is a secret, unless it holds a path or a number."""
    for name in list(os.environ):
        if (is_sure := _SURELY_SECRET.search(name)) or _PERHAPS_SECRET.search(name):
            value = os.environ.get(name, "")
            is_word = not is_sure and re.fullmatch(r"[a-z_]{0,24}|[A-Z_]{0,24}", value)
            if not (is_word or value.isdecimal() or os.path.exists(value)):
                remember(value)


def any_known() -> bool:
    return bool(_known)


def mask(text: str, *, any_spelling: bool = True) -> str:
    """``text`` with a bare ``[secret]`` for each secret and tagged mask, or itself if it has none."""
    for secret in _known:
        if secret in text and (any_spelling or secret in _learned):
            text = text.replace(secret, MASK)
    return _TAGGED.sub(MASK, text) if MASK in text else text


def mask_reversibly(text: str, *, by_model: bool = False) -> str:
    """``text`` with a tagged mask, such as ``[secret][3fa9c1d2e0]``, for each secret.

    A tag cannot be guessed, so a model can write only the masks that it was shown. A secret in a text
    ``by_model`` gets a tag of its own, which proves that the model knew it already.
    """
    for secret in _known:
        if secret in text:
            text = text.replace(secret, _tagged(secret, by_model))
    return text


def unmask(text: str) -> str:
    """The inverse of ``mask_reversibly``. A mask whose secret this process lacks is a ``ValueError``."""

    def restored(tagged: str) -> str:
        if (secret := behind(tagged)) is None:
            raise ValueError(
                "A mask stands for a secret that is not known here: its tag was changed, or its variable "
                "is unset or has another value, or it was masked under another AUGURY_HOME."
            )
        return secret

    return replace_masks(text, restored)


def with_own_escapes(reply: str) -> str:
    """``reply`` with each secret that the model itself wrote escaped put back, for a parser to unescape."""

    def restored(tagged: str) -> str:
        written = behind(tagged) if known_to_model(tagged) else None
        return written if written and written not in _learned else tagged

    return replace_masks(reply, restored)


def replace_masks(text: str, replacement: Callable[[str], str]) -> str:
    return _TAGGED.sub(lambda found: replacement(found[0]), text)


def masks_in(text: str) -> list[str]:
    """The tagged masks in ``text``."""
    return _TAGGED.findall(text)


def bare_masks(text: str) -> int:
    """How often ``text`` has ``[secret]`` with no tag, which may be ordinary text or a damaged mask."""
    return text.count(MASK) - len(masks_in(text))


def lost_tag(text: str, source: str = "") -> bool:
    """Whether a model's ``text`` has a bare ``[secret]`` that it cannot have copied from ``source``.

    That is what the model was given, or what the file held, and by default the instruction. Where the source
    holds a secret too, one more than it had may stand for that secret.
    """
    if not (written := bare_masks(text)):
        return False
    source = source or ENTRUSTED.get()
    had = bare_masks(source)
    return written > had and bool(not had or masks_in(source) or held_by(source))


def held_by(text: str) -> set[str]:
    """The secrets that ``text`` holds in the clear."""
    return {secret for secret in _known if secret in text}


def behind(tagged: str) -> str | None:
    """The secret that a tagged mask stands for, if it is known."""
    return next((each for each in _known if tagged in (_tagged(each, False), _tagged(each, True))), None)


def known_to_model(tagged: str) -> bool:
    """Whether a model wrote the secret itself, so that undoing this mask gives nothing away."""
    return any(tagged == _tagged(secret, True) for secret in _known)


def _tagged(secret: str, by_model: bool) -> str:
    import hmac

    folder = os.path.expanduser(os.environ.get("AUGURY_HOME") or "~/.augury")
    message = bytes([by_model]) + secret.encode(errors="surrogatepass")
    return f"{MASK}[{hmac.digest(_tag_key(folder), message, 'sha256').hex()[:10]}]"


@cache
def _tag_key(folder: str) -> bytes:
    """Random, since a plain hash would let whoever sees a tag test guesses at a weak password."""
    import tempfile

    path, fresh = Path(folder, "mask.key"), os.urandom(32)
    if not os.path.exists(path):
        with suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as file:
                file.write(fresh)
                os.link(file.name, path)  # Of processes that race, the first wins, and all read its key.
    with suppress(OSError):
        return path.read_bytes()
    return fresh  # With no folder to keep it in, masks last as long as the process.


def mask_so_far(text: str) -> tuple[str, str]:
    """A stream's text in two parts: what can be shown, and an end that may prove to begin a secret."""
    cut = _start_of_part(text := mask(text), _known)
    return text[:cut], text[cut:]


def before_cut(text: str) -> str:
    """What is kept of a longer text's start, masked, and without the part of a secret that the cut left."""
    return (text := mask_reversibly(text))[: _start_of_part(text, _known)]


def after_cut(text: str) -> str:
    """As ``before_cut``, for what is kept of its end."""
    backwards = mask_reversibly(text)[::-1]
    return backwards[: _start_of_part(backwards, [each[::-1] for each in _known])][::-1]


def _start_of_part(text: str, secrets: Iterable[str]) -> int:
    """Where the longest end of ``text`` starts with which one of ``secrets`` begins."""
    cut = len(text)
    for secret in secrets:
        at = text.find(secret[0], max(0, len(text) - len(secret)), cut)
        while at >= 0 and not secret.startswith(text[at:]):
            at = text.find(secret[0], at + 1, cut)
        cut = cut if at < 0 else at
    return cut


def environment_without_secrets() -> dict[str, str]:
    """The environment for a command that an agent runs."""
    remember_environment()
    return {
        name: value
        for name, value in os.environ.items()
        if not (_SURELY_SECRET.search(name) or _PERHAPS_SECRET.search(name)) and mask(value) == value
    }
