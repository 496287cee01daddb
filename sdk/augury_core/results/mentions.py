"""Tells a value that prose gives as its answer from one that it only mentions, as "Error 404" does.

The rules know English alone, and lean towards no: a refused answer costs a retry, and a mention that is
taken is a wrong value.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from augury_core.results.prose import Found

_REACH = 300
_MOST_REPEATS = 20


def _any_of(phrases: str) -> re.Pattern[str]:
    """Matches one of the patterns that commas part, as whole words."""
    either = re.sub(r",\s+", "|", phrases)
    return re.compile(rf"\b(?:{either})(?!\w)")


_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?]+(?:\s|\Z)|\n")
_CLAUSE_END = re.compile(r"[,;:(\u2014]|\s[-\u2013]\s|\b(?:because|since|let me know)\b")
_MARKUP = re.compile(r"```\w*|[*_`$€£]")
_ALSO_PUNCTUATION = re.compile(r"\[\s*\d*\s*\]|\{\s*\}|\(.*", re.S)

_NEGATION = _any_of(r"not, never, cannot, \w+n't, neither, nor, wrong, incorrect, untrue, instead of, than")
_EXAMPLE = _any_of(
    r"""examples?, e\.g\., for instance, such as, placeholders?, dummy, made.up, hypothetical\w*, suppose,
    (?:looks?|something) like, (?:the|this|expected) (?:format|form|shape|schema)(?: is)?(?=\W*\Z)"""
)
_DOUBT = _any_of(
    r"""(?<!know )if, unless, whether, either, or, but, however, maybe, perhaps, possibly, might, may, could,
    doubt\w*, unlikely, assum\w+, so far, at (?:least|most), default"""
)
_INABILITY = _any_of(
    r"""unable, impossible, (?:i|we)(?: \w+)? (?:cannot|can't|can not|couldn't|could not|won't|need|failed),
    (?:don't|do not) (?:know|have), not (?:sure|able|enough|possible), (?:cannot|can't|could not) be,
    no (?:access|idea|way), unsure, insufficient, (?:try|ask) again,
    please (?:provide|specify|clarify|wait|retry)"""
)
_FAILURE = _any_of(
    r"""\w*error, \w*exception, traceback, fatal, failed, failure, went wrong, timed out, timeout, denied,
    not found, no such file, unknown, unavailable, unauthorized, forbidden, invalid, bad (?:request|gateway),
    overloaded, exceeded, too many, rate.limit\w*, retry\w*, http, errno, status(?=\W+\d), code(?=:),
    (?:exit|status|return) (?:code|status)"""
)
_ERROR_REPORT = re.compile(
    r"""\W*(?:\w+\ ){0,2}
        (?: (?:\w*error|\w*exception|http|traceback)\W*?(?:[:(\d]|code\b|occurred\b|\Z)
          | (?:request|call|command)\ failed | status\W*[45]\d\d )""",
    re.X,
)
_APOLOGY = re.compile(r"\b(?:sorry|apolog\w+) (?:for|about) [\w ]{1,40}")

_LEAD_IN = re.compile(
    r"""(?: [:=\u2248\u2192] | 's
          | \b(?:is|are|was|were|be|equals?|gives|makes|totals|returns|has|contains|(?:comes|up|out)\ to
               |answer|say|get|got|count|counted|found|choose|pick|(?:it|this)\ as) )
        (?:\s+(?:about|approximately|roughly|exactly|just|only|simply|indeed|therefore|now|a\ total\ of))?
        \s*\Z""",
    re.X,
)
_OPENER = re.compile(r"(?:(?:yes|no|sure|ok|okay|well|so|thus|therefore)\b[\s,]*)*")
_NAMED_AFTER = re.compile(r"is (?:the|my|your) (?:final |correct )?(?:answer|result)")
_UNIT = re.compile(r"(?:\s*°\w?)?(?:\s+[^\W\d]+){0,6}\s*")
_NO_UNIT = _any_of("to, of, and, that, which, is, are, i, you, times, plus, minus, squared, percent, k")
_NUMBER_WORD = _any_of(
    r"zero, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve, \w+teen, half, "
    r"(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_OPPOSITE = {True: _any_of(r"no(?=\s*(?:[^\w\s]|\n|\Z))"), False: _any_of("yes")}


def is_answer(text: str, places: Sequence[Found], data: Any, choices: Iterable[Any]) -> bool:
    """Whether ``text`` answers with ``data``, which it spells at ``places``, and with no other choice."""
    first = places[0]
    opening = _APOLOGY.sub("", _plain(text[: min(first.start, _REACH)]))
    if len(places) > _MOST_REPEATS or _ERROR_REPORT.match(opening):
        return False
    sentences = [_sentence_around(text, found) for found in places]
    if any(_is_disowned(before, after) for before, after, _ in sentences):
        return False
    if first.kind in ("array", "object") and not _ALSO_PUNCTUATION.fullmatch(text, first.start, first.end):
        return True  # Nobody writes JSON in passing, as they do a number, a quotation or a footnote.
    rest = _APOLOGY.sub("", _plain(text.replace(text[first.start : first.end], " 0 ")))
    if _INABILITY.search(rest) or _FAILURE.search(rest) or _names_another(rest, data, choices):
        return False
    if any(end.startswith("?") or _is_hedged(before, after, first) for before, after, end in sentences):
        return False
    return any(_is_stated(before, after, first, rest) for before, after, _ in sentences)


def _plain(text: str) -> str:
    """As the patterns here expect it: in lower case, and without Markdown."""
    return _MARKUP.sub("", text).replace("\u2019", "'").lower()


def _sentence_around(text: str, found: Found) -> tuple[str, str, str]:
    """Its words before and after the value, and the mark that ends it. A colon carries over a line's end."""
    before = _plain(text[max(0, found.start - _REACH) : found.start])
    after = _plain(text[found.end : found.end + _REACH])
    before = _SENTENCE_END.split(re.sub(r":\s+", ": ", before))[-1].lstrip()
    end = _SENTENCE_END.search(after)
    return before, after[: end.start()] if end else after, after[end.start() :] if end else ""


def _is_disowned(before: str, after: str) -> bool:
    """Whether the sentence denies the value, gives it as an example, or says that it cannot answer."""
    clause = f"{_CLAUSE_END.split(before)[-1]} {_CLAUSE_END.split(after)[0]}"
    return bool(_NEGATION.search(clause) or _EXAMPLE.search(before) or _INABILITY.search(before))


def _is_hedged(before: str, after: str, found: Found) -> bool:
    return bool(_DOUBT.search(f"{before} {after}") or (found.kind == "number" and _NUMBER_WORD.search(after)))


def _names_another(rest: str, data: Any, choices: Iterable[Any]) -> bool:
    """Whether a rival stands there as a plain word, as in: You wrote "high". It is low."""
    if isinstance(data, bool) and _OPPOSITE[data].search(rest):
        return True
    rivals = (_plain(choice) for choice in choices if isinstance(choice, str) and choice != data)
    return any(re.search(rf"(?<!\w){re.escape(r)}(?!\w)", rest) for r in rivals if r and r in rest)


def _is_stated(before: str, after: str, found: Found, rest: str) -> bool:
    """Whether it stands by itself, or after words such as "is" with at most a unit behind it."""
    tail = _CLAUSE_END.split(after)[0].strip()
    if _NAMED_AFTER.fullmatch(tail):
        return bool(_OPENER.fullmatch(_CLAUSE_END.split(before)[-1].lstrip()))
    if _OPENER.fullmatch(before):
        return not tail and not after.lstrip().startswith(":")
    if not _LEAD_IN.search(before):
        return False
    if not tail:
        return True
    # "There are 2 readings. Which do you mean?" counts something else.
    is_unit = found.kind == "number" and _UNIT.fullmatch(f" {tail}") and not _NO_UNIT.search(tail)
    return bool(is_unit) and "?" not in rest
