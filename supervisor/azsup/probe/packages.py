"""Records the script's Python and its packages' versions, for `azsup diff`.

The attempt's first Python process writes them. One that imports torch writes them again, since
the first may have been a shell script's helper in another environment.
"""

from __future__ import annotations

import os
import sys

from . import process

ATTEMPTS_DIR = "attempts"


def attach(library: object) -> None:
    attempt = os.environ["AZSUP_ATTEMPT"].partition("-")[0]
    path = os.path.join(os.environ["AZSUP_RUN_DIR"], ATTEMPTS_DIR, f"{attempt}.packages.json")
    if process.role() == process.LAUNCHER or (library is sys and os.path.exists(path)):
        return
    # Without `json`, whose import would slow every start and hide a script's own json.py.
    pairs = ",".join(f'"{name}":"{version}"' for name, version in sorted(_installed().items()))
    python = "{}.{}.{}".format(*sys.version_info)
    partial = f"{path}.{os.uname().nodename}.{os.getpid()}"
    try:
        with open(partial, "w", encoding="utf-8") as file:
            file.write(f'{{"version":1,"python":"{python}","packages":{{{pairs}}}}}')
        os.replace(partial, path)
    except OSError:
        pass  # A full disk: they stay unknown.


def _installed() -> dict[str, str]:
    """From the folders' names, which is a hundred times faster than reading their metadata."""
    found: dict[str, str] = {}
    for entry in sys.path:
        try:
            names = os.listdir(entry or ".")
        except OSError:
            continue
        for name in names:
            stem, _, kind = name.rpartition(".")
            if kind in ("dist-info", "egg-info") and "-" in stem and _is_plain(stem):
                package, version = stem.split("-")[:2]
                found.setdefault(package.lower().replace("_", "-"), version)
    return found


def _is_plain(text: str) -> bool:
    return text.isprintable() and '"' not in text and "\\" not in text
