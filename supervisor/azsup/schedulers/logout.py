"""Surviving logout: with `KillUserProcesses=yes`, systemd ends even detached processes."""

import os
import pwd
import re
import shutil
from pathlib import Path

from azsup.remembering import remembered

_TRUE = ("yes", "true", "on", "1")


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def logout_kills(root: Path = Path("/")) -> bool:
    options = {"KillUserProcesses": "no", "KillExcludeUsers": "root"}
    folders = [root / "usr/lib/systemd", root / "etc/systemd"]
    extras = sorted(
        (p for f in folders for p in f.glob("logind.conf.d/*.conf")), key=lambda p: p.name
    )
    for path in [*(folder / "logind.conf" for folder in folders), *extras]:
        try:
            options.update(re.findall(r"^\s*(Kill\w+)\s*=\s*(.*?)\s*$", path.read_text(), re.M))
        except (OSError, UnicodeDecodeError):
            continue
    excluded = _user() in options["KillExcludeUsers"].split()
    return options["KillUserProcesses"].lower() in _TRUE and not excluded


def scope_prefix(root: Path = Path("/")) -> list[str]:
    """Words that start a command outside the login session, where that is needed and works."""
    lingers = (root / "var/lib/systemd/linger" / _user()).exists()
    program = shutil.which("systemd-run")
    if program and lingers and "XDG_RUNTIME_DIR" in os.environ and logout_kills(root):
        return [program, "--user", "--scope", "--quiet", "--collect"]
    return []


@remembered
def logout_warning(root: Path = Path("/")) -> str | None:
    if logout_kills(root) and not scope_prefix(root):
        return "logging out will kill this run. To prevent that, first run: loginctl enable-linger"
    return None
