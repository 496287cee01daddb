"""Which git commands rewrite history, discard work or run other programs."""

import re
from collections.abc import Sequence

from augury_core.tools.command_guard.options import options
from augury_core.tools.command_guard.syntax import UNKNOWN

_GLOBAL_FLAGS = "-C -c --git-dir --work-tree --namespace --config-env"
_REWRITES = "rewrites git history"
_DISCARDS = "discards work in git"
_RUNS = "makes git run another program"

_HARMLESS_SETTING = re.compile(
    r"(?:user|color|advice|init|log|status)\.|core\.(?:quotepath|autocrlf|pager=(?:cat)?$)|commit\.gpgsign",
    re.I,
)
_COMMIT = re.compile(r"[~^]|@\{|^[0-9a-f]{7,40}$|^(?:origin|upstream)/|^(?:main|master|\w+_HEAD)$")
_PATH = re.compile(r"^[.:/]|[*?]|/$|\.[A-Za-z]\w*$|^[A-Z]\w*file$")
_VALUED = {
    "commit": "-m -F -C -c --message --file",
    "tag": "-m -F --message",
    "clean": "-e --exclude",
    "checkout": "-b",
    "switch": "-c",
    "restore": "-s --source",
    "config": "-f --file",
    "grep": "-e",
}
_BY_FLAG = {
    "push": ("-f -d --force-with-lease --force-if-includes --delete --mirror --prune", _REWRITES),
    "commit": ("--amend", _REWRITES),
    "tag": ("-d -f --delete --force", _REWRITES),
    "branch": ("-D -M -C -f --force", _REWRITES),
    "fetch": ("-f --force", _REWRITES),
    "reset": ("--hard --merge --keep", _DISCARDS),
    "checkout": ("-f -B -p -- --force --patch --ours --theirs --pathspec-from-file", _DISCARDS),
    "switch": ("-f -C --force-create --discard-changes", _DISCARDS),
    "checkout-index": ("-f --force", _DISCARDS),
    "read-tree": ("-u --reset", _DISCARDS),
    "gc": ("--prune", _DISCARDS),
    "grep": ("-O --open-files-in-pager", _RUNS),
    "difftool": ("-x --extcmd", _RUNS),
    "clone": ("-u -c --config --template", _RUNS),
}
_BY_WORD = {
    "stash": (("drop", "clear"), _DISCARDS),
    "reflog": (("expire", "delete", "drop"), _DISCARDS),
    "worktree": (("remove",), _DISCARDS),
    "submodule": (("deinit", "foreach"), _DISCARDS),
    "bisect": (("run",), _RUNS),
}


def git_danger(arguments: Sequence[str]) -> str | None:
    outer = options(arguments, _GLOBAL_FLAGS, leading=True)
    settings = outer.values("-c --config-env")
    if outer.values("--exec-path") or not all(map(_HARMLESS_SETTING.match, settings)):
        return _RUNS
    if not outer.operands:
        return None
    verb, *rest = outer.operands
    given = options(rest, _VALUED.get(verb, ""))
    words = given.operands
    if UNKNOWN in verb:
        return "runs a git command that is chosen at run time"
    if given.surely("--upload-pack --receive-pack --exec"):
        return _RUNS
    if verb in _BY_FLAG and given.has(_BY_FLAG[verb][0]):
        return _BY_FLAG[verb][1]
    if verb in _BY_WORD and words and (words[0] in _BY_WORD[verb][0] or UNKNOWN in words[0]):
        return _BY_WORD[verb][1]
    match verb:
        case "rebase" | "filter-branch" | "filter-repo" | "update-ref" | "replace" | "prune":
            return _REWRITES
        case "push" if any(word.startswith(("+", ":")) for word in words):
            return _REWRITES
        case "reset" if len(words) == 1 and (given.has("--soft --mixed") or _COMMIT.search(words[0])):
            return _REWRITES
        case "clean" if not given.surely("-n --dry-run") or given.has("--no-dry-run"):
            return _DISCARDS
        case "checkout" if len(words) > 1 or any(map(_PATH.search, words)):
            return _DISCARDS
        case "restore" if not given.surely("-S --staged") or given.has("-W --worktree"):
            return _DISCARDS
        case "rm" if given.has("-r -f --force") and not given.surely("--cached -n --dry-run"):
            return _DISCARDS
        case "config" if not given.surely("-l --list --get --get-all --get-regexp"):
            words = words[1:] if words[:1] == ["set"] else words
            sets = len(words) > 1 and words[0] != "get" and not _HARMLESS_SETTING.match(words[0])
            return (
                "changes git's settings, which can run programs" if sets or given.has("-e --edit") else None
            )
    return None
