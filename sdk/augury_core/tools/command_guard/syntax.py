"""Reads shell syntax as far as the guard needs it: which commands run, and which files are redirected to."""

import re
from dataclasses import dataclass, field

UNKNOWN = "\0"
"""Stands in a word for what is known only at run time, such as ``$NAME``. No real argument can hold it."""
MAX_DEPTH = 16

_BLANK = re.compile(r"(?:[ \t]|\\\n)+|#[^\n]*")
_REDIRECT = re.compile(r"(?:\d{1,3}|&)?(<<<|<<|<>|<&|>&|>>|>\||<|>)(?!\()")
_PLAIN = re.compile(r"[^ \t\n;&|()<>'\"\\$`]+")
_PLAIN_IN_QUOTES = re.compile(r"[^\"\\$`]+")
_VARIABLE = re.compile(r"\$(?:\w+|[@*#?$!-]|\{[\w#@*:%/.=+-]+\}|\(\([\d\s+*/%-]*\)\))")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_KEYWORDS = {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "!", "{", "}"}


class Unreadable(Exception):
    """What this command would run cannot be told without running it."""


@dataclass
class Script:
    commands: list[list[str]] = field(default_factory=list)
    written: list[str] = field(default_factory=list)


def parse(text: str, depth: int = 0) -> Script:
    """Every simple command of ``text``, those inside substitutions included."""
    if UNKNOWN in text:
        raise Unreadable("its script is made at run time")
    script = Script()
    _Reader(text, script).commands(depth)
    return script


@dataclass
class _Reader:
    text: str
    script: Script
    at: int = 0

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def _skip(self, *starts: str) -> bool:
        for start in starts:
            if self.text.startswith(start, self.at):
                self.at += len(start)
                return True
        return False

    def _until(self, end: str) -> str:
        stop = self.text.find(end, self.at)
        if stop < 0:
            raise Unreadable(f"a {end} is not closed")
        inside, self.at = self.text[self.at : stop], stop + 1
        return inside

    def commands(self, depth: int, *, bracketed: bool = False) -> None:
        if depth > MAX_DEPTH:
            raise Unreadable("it is nested too deeply")
        words: list[str] = []
        while self.at < len(self.text):
            if self._take(_BLANK):
                continue
            if redirect := self._take(_REDIRECT):
                self._redirect(redirect[1], depth)
            elif self._skip(";", "&", "|", "\n"):
                self._add(words)
                words = []
            elif self._skip("("):
                if words:
                    raise Unreadable("it defines a function or an array")
                self.commands(depth + 1, bracketed=True)
            elif self._skip(")"):
                if not bracketed:
                    raise Unreadable("a ) closes nothing")
                self._add(words)
                return
            elif (word := self._word(depth)) not in _KEYWORDS or words:
                words.append(word)
        if bracketed:
            raise Unreadable("a ( is not closed")
        self._add(words)

    def _add(self, words: list[str]) -> None:
        if not words or (words[0] == "for" and words[2:3] == ["in"]):
            return
        if words[0] in ("case", "function", "select", "coproc", "for"):
            raise Unreadable(f"it uses {words[0]}")
        self.script.commands.append(["env", *words] if _ASSIGNMENT.match(words[0]) else words)

    def _redirect(self, operator: str, depth: int) -> None:
        if operator == "<<":
            raise Unreadable("it has a here-document")
        self._take(_BLANK)
        target = self._word(depth)
        if ">" in operator and not (operator == ">&" and (target.isdecimal() or target == "-")):
            self.script.written.append(target)

    def _word(self, depth: int) -> str:
        parts, bare = [], []
        while self.at < len(self.text):
            if plain := self._take(_PLAIN):
                parts.append(plain[0])
                bare.append(plain[0])
            elif self._skip("'"):
                parts.append(self._until("'"))
            elif self._skip('"'):
                parts.append(self._quoted(depth))
            elif self._skip("<(", ">("):
                self.commands(depth + 1, bracketed=True)
                parts.append(UNKNOWN)
            elif self.text.startswith(("$'", '$"'), self.at):
                raise Unreadable("it spells a word in escapes")
            elif self.text[self.at] in "\\$`":
                parts.append(self._special(depth))
            else:
                break
        unquoted = "".join(bare)
        expands = "{" in unquoted and ("," in unquoted or ".." in unquoted)
        return UNKNOWN * expands + "".join(parts)

    def _quoted(self, depth: int) -> str:
        parts = []
        while not self._skip('"'):
            if self.at >= len(self.text):
                raise Unreadable('a " is not closed')
            if plain := self._take(_PLAIN_IN_QUOTES):
                parts.append(plain[0])
            elif self.text[self.at] == "\\" and self.text[self.at + 1 : self.at + 2] not in '$`"\\\n':
                self.at += 1
                parts.append("\\")
            else:
                parts.append(self._special(depth))
        return "".join(parts)

    def _special(self, depth: int) -> str:
        """What a backslash, a dollar sign or a backquote begins."""
        if self._skip("\\"):
            self.at += 1
            return self.text[self.at - 1 : self.at].replace("\n", "")
        if self._take(_VARIABLE):
            return UNKNOWN
        if self._skip("$((", "${", "$["):
            raise Unreadable("it has an expansion that can run code")
        if self._skip("$("):
            self.commands(depth + 1, bracketed=True)
        elif self._skip("`"):
            if "\\" in (inside := self._until("`")):
                raise Unreadable("it has escapes between backquotes")
            _Reader(inside, self.script).commands(depth + 1)
        else:
            self.at += 1
            return "$"
        return UNKNOWN
