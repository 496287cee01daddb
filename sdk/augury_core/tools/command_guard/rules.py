"""What makes one program with its arguments dangerous."""

import posixpath
import re
from pathlib import Path

from augury_core.tools import write_guard
from augury_core.tools.command_guard.git import git_danger
from augury_core.tools.command_guard.interpreters import interpreter_danger
from augury_core.tools.command_guard.options import options
from augury_core.tools.command_guard.syntax import UNKNOWN
from augury_core.tools.command_guard.wrappers import REDIRECT, Invocation

DOWNLOADED = "runs downloaded code"
_DELETES = "deletes a tree or many files"
_DEVICE = "works on a raw device"
_PRIVILEGES = "changes or raises privileges"
_POWER = "stops or restarts the machine or a service"
_KILLS = "kills processes"
_REMOVES = "removes packages"
_MANY_FILES = 4

_ALWAYS = {
    name: reason
    for reason, names in {
        _DELETES: "shred srm wipe rimraf",
        _DEVICE: "mkfs mke2fs mkswap mkdosfs newfs fdisk sfdisk cfdisk gdisk sgdisk parted wipefs blkdiscard "
        "hdparm cryptsetup losetup mknod mount umount swapon swapoff fsck e2fsck tune2fs debugfs diskutil "
        "lvremove vgremove pvremove mdadm",
        _PRIVILEGES: "sudo sudoedit su doas pkexec run0 runuser chroot nsenter unshare chown chgrp chattr "
        "setcap setfacl passwd chpasswd useradd userdel usermod adduser deluser groupadd groupdel visudo "
        "iptables nft ufw insmod rmmod modprobe",
        _POWER: "shutdown reboot halt poweroff init telinit kexec",
        _KILLS: "pkill killall killall5 skill xkill taskkill",
        DOWNLOADED: "uvx bunx pnpx",
        "runs commands later or elsewhere": "at batch systemd-run ssh",
    }.items()
    for name in names.split()
}
_BY_WORD = {
    name: {word: reason for reason, words in rules.items() for word in words.split()}
    for names, rules in {
        "pip pipenv poetry pdm pixi rye gem cargo brew port snap flatpak composer bundle dotnet": {
            _REMOVES: "uninstall remove rm autoremove"
        },
        "conda mamba micromamba": {_REMOVES: "uninstall remove"},
        "uv": {_REMOVES: "uninstall remove"},
        "pipx": {_REMOVES: "uninstall uninstall-all", DOWNLOADED: "run"},
        "npm pnpm yarn bun": {
            _REMOVES: "uninstall remove rm un r unlink prune unpublish",
            DOWNLOADED: "dlx x create",
        },
        "apt apt-get aptitude dnf yum zypper apk": {
            _REMOVES: "remove rm purge autoremove autopurge erase del"
        },
        "systemctl service launchctl loginctl": {
            _POWER: "poweroff reboot halt kexec suspend hibernate stop restart kill disable mask isolate "
            "rescue emergency unload bootout"
        },
        "docker podman docker-compose": {_DELETES: "rm rmi prune down", _KILLS: "kill stop"},
        "kubectl helm terraform": {_DELETES: "delete uninstall destroy"},
        "aws gsutil gcloud rclone": {_DELETES: "rm rb delete purge"},
        "tmux": {_KILLS: "kill-server kill-session"},
    }.items()
    for name in names.split()
}
_BY_FLAG = {
    "rsync": (
        "--delete-before --delete-during --delete-after --delete-delay --delete-excluded "
        "--remove-source-files",
        _DELETES,
    ),
    "tar": ("--remove-files", _DELETES),
    "dpkg": ("-r -P --remove --purge", _REMOVES),
    "rpm": ("-e --erase", _REMOVES),
    "pacman": ("-R --remove", _REMOVES),
    "fuser": ("-k --kill", _KILLS),
    "sysctl": ("-w -p --write --load", _PRIVILEGES),
}
# After one of these words, the rest names scripts or packages: `npm run remove` removes nothing.
_HARMLESS_VERBS = {"run", "run-script", "exec", "test", "install", "add", "show", "info", "search", "build"}
_PROJECT_TOOLS = {"jest", "vitest", "mocha", "tsc", "eslint", "prettier", "playwright", "vite", "webpack"}
_LOADS_CODE = re.compile(
    r"(?:PATH|LD_PRELOAD|LD_AUDIT|DYLD_INSERT\w+|BASH_ENV|ENV|SHELLOPTS|PS4|IFS|NODE_OPTIONS|PERL5OPT|RUBYOPT"
    r"|GIT_(?:SSH\w*|CONFIG\w*|EXTERNAL_DIFF|ASKPASS|EXEC_PATH)|(?:GIT_)?(?:PAGER|EDITOR)(?!=(?:cat|true)?$))\+?="
)
_MAY_NAME_DEVICES = {"ls", "stat", "df", "lsblk", "grep", "rg", "echo", "test", "["}
_HARMLESS_DEVICE = re.compile(r"/dev/(?:null|zero|u?random|std(?:in|out|err)|tty|fd/\d+|shm(?:/.*)?)?$")


def invocation_danger(call: Invocation) -> str | None:
    if call.name == "git":
        return git_danger(call.arguments)
    if "://" in call.path:
        return DOWNLOADED
    return (
        _ALWAYS.get(call.name)
        or _by_word(call)
        or _by_flag(call)
        or _by_program(call)
        or interpreter_danger(call)
        or _by_file(call)
    )


def _by_word(call: Invocation) -> str | None:
    if reasons := _BY_WORD.get(call.name):
        for word in options(call.arguments, "-n --name").operands:
            if word in reasons:
                return reasons[word]
            if word.startswith(UNKNOWN):
                return "takes an action that is chosen at run time"
            if word in _HARMLESS_VERBS:
                break
    return None


def _by_flag(call: Invocation) -> str | None:
    flags, reason = _BY_FLAG.get(call.name, ("", None))
    return reason if flags and options(call.arguments).has(flags) else None


def _by_program(call: Invocation) -> str | None:
    words, given = call.arguments, options(call.arguments)
    operands = given.operands
    many = len(operands) >= _MANY_FILES or any(re.search(r"[\0*?\[{]", word) for word in operands)
    match call.name:
        case "rm" | "unlink" | "trash" if many or given.has("-r -R --recursive"):
            return _DELETES
        case "truncate" | "dd" if call.name == "truncate" or any(word.startswith("of=") for word in words):
            return "overwrites a file or a device in place"
        case "find" if "-delete" in words or any(word.startswith(UNKNOWN) for word in words[1:2]):
            return _DELETES
        case "mv" if "/dev/null" in operands:
            return _DELETES
        case "kill" if words[:1] not in (("-l",), ("-L",)) and not (words[:1] == ("-0",) and len(words) == 2):
            return _KILLS
        case "chmod" if given.has("-R --recursive") or any(map(_opens_up, operands[:1])):
            return _PRIVILEGES
        case "crontab" if words != ("-l",):
            return "changes what runs on a schedule"
        case "env" | "export" | "declare" if any(map(_LOADS_CODE.match, words)):
            return "sets a variable that makes programs load other code"
        case "npx" if given.surely("-y --yes --package") or not _PROJECT_TOOLS.intersection(operands[:1]):
            return None if given.surely("--no-install --no --version") else DOWNLOADED
        case "npm" if operands[:1] == ["exec"] and not _PROJECT_TOOLS.intersection(operands[1:2]):
            return DOWNLOADED
        case "uv" if operands[:2] == ["tool", "run"]:
            return DOWNLOADED
        case "go" if operands[:1] == ["run"] and any("@" in word for word in operands[1:2]):
            return DOWNLOADED
        case "uv" if operands[:1] == ["run"]:
            return DOWNLOADED if any("://" in word for word in operands[1:2]) else None
        case "pip" | "uv" | "pipx" | "npm" | "pnpm" | "yarn" if {"install", "add", "i"} & {*operands[:2]}:
            named = options(words, "-i -f --index-url --extra-index-url --find-links --registry").operands
            return DOWNLOADED if any("://" in word for word in named) else None
        case "docker" | "podman" if given.surely("--privileged"):
            return _PRIVILEGES
    return None


def _opens_up(mode: str) -> bool:
    """Whether a mode sets the user or group id, or lets everyone write."""
    if re.fullmatch("[0-7]+", mode):
        return bool(int(mode, 8) & 0o6002)
    clauses = (re.fullmatch(r"([ugoa]*)[+=](\w*)", clause) for clause in mode.split(","))
    return any(c and ("s" in c[2] or ("w" in c[2] and bool({"o", "a"} & {*c[1]}))) for c in clauses)


def _by_file(call: Invocation) -> str | None:
    for word in () if call.is_wrapper else call.arguments:
        if "/dev/" in word and call.name not in _MAY_NAME_DEVICES:
            path = "/" + posixpath.normpath(word.rpartition("=")[2]).lstrip("/")
            if (
                path.startswith("/dev/")
                and word.startswith(("/", "if="))
                and not _HARMLESS_DEVICE.match(path)
            ):
                return _DEVICE
    for target in _written(call):
        if target == UNKNOWN and call.name == REDIRECT:
            return "writes to a file that is chosen at run time"
        if target.startswith(("/etc/", "/boot/", "/usr/", "/bin/", "/proc/", "/sys/")):
            return "writes to the system's own files"
        if reason := write_guard.danger(Path(target)):
            return f"writes to {reason}"
    return None


def _written(call: Invocation) -> list[str]:
    given = options(call.arguments, "-t --target-directory" if call.name in ("cp", "mv", "ln") else "")
    match call.name:
        case "tee" | "rm" | "unlink":
            return given.operands
        case "sed" if given.has("-i --in-place"):
            return given.operands[1:]
        case "cp" | "mv" | "ln" | "install" | "rsync" if given.operands:
            folder = (given.values("-t --target-directory") or given.operands)[-1]
            inside = [posixpath.join(folder, posixpath.basename(source)) for source in given.operands]
            moved = given.operands if call.name == "mv" else []
            return [folder, *moved, *(inside if folder.endswith(("/", ".", "~")) else [])]
        case "curl" | "wget":
            flags = "-o --output" if call.name == "curl" else "-O -P --output-document --directory-prefix"
            return options(call.arguments, flags).values(flags)
    return list(call.arguments) if call.name == REDIRECT else []
