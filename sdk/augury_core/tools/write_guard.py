"""Which writes make a later, innocent action run code."""

import os
import re
from pathlib import Path

# A pattern is matched against each run of a path's parts, so a folder's pattern covers all that is inside it.
_PLACES = {
    "git's internals": ".git .gitconfig .gitmodules .gitattributes .githooks .husky .config/git "
    ".pre-commit-config.y*ml lefthook.y*ml",
    "a CI file": ".github/workflows .github/actions .gitlab-ci.y*ml .gitlab/ci .circleci .buildkite .ci "
    ".travis.y*ml .drone.y*ml .woodpecker* .gitea/workflows .forgejo/workflows jenkinsfile "
    "azure-pipelines.y*ml bitbucket-pipelines.y*ml appveyor.yml .appveyor.yml cloudbuild.y*ml",
    "an environment file": ".env .env.* .envrc .flaskenv .npmrc .yarnrc* .condarc pip.conf",
    "a shell's start-up file": ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc "
    ".zshenv .zprofile .zlogin .zlogout .kshrc .cshrc .tcshrc .login .config/fish profile.d bash.bashrc "
    "*profile.ps1 .ssh .config/autostart .config/systemd library/launchagents bin/activate* activate.d",
    "a file that Python runs by itself": "conftest.py *.pth sitecustomize* usercustomize* .pythonrc* "
    ".pythonstartup* .pdbrc site-packages dist-packages pyvenv.cfg",
    "a file that Jupyter runs by itself": ".ipython .jupyter profile_*/startup ipython_*config.* "
    "jupyter_*config.* jupyter_*config.d etc/jupyter share/jupyter kernels/*/kernel.json",
    "a file that an editor or an agent runs by itself": ".vscode/tasks.json .vscode/settings.json "
    ".devcontainer .vimrc .exrc .rprofile .mcp.json .claude/settings*.json .augment/settings*.json",
}
_PATTERNS = {
    place: re.compile("/(?:{})/".format("|".join(map(re.escape, names.split())).replace(r"\*", "[^/]*")))
    for place, names in _PLACES.items()
}
_TEMPLATES = (".env.example", ".env.sample", ".env.template")


def danger(path: Path) -> str | None:
    """What ``path`` is, if writing there is dangerous, or ``None``. Only the name is judged.

    >>> danger(Path("project/.git/hooks/pre-commit"))
    "git's internals"
    """
    # Some file systems ignore case, and a name's last dots and spaces.
    parts = [part.casefold().rstrip(". ") for part in Path(os.path.normpath(path)).parts]
    if parts and parts[-1] in _TEMPLATES:
        parts.pop()
    text = f"/{'/'.join(parts)}/"
    return next((place for place, pattern in _PATTERNS.items() if pattern.search(text)), None)
