"""Read-only questions to git, which may be missing or slow."""

import os
import subprocess

_PATIENCE_S = 3


def ask(root: str, *arguments: str, given: bytes = b"") -> bytes | None:
    """None if there is no answer."""
    # Inside a git hook, these would point at another repository.
    variables = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or "CONFIG" in k}
    try:
        return subprocess.run(
            ["git", "--no-optional-locks", "-C", root, *arguments],
            input=given,
            capture_output=True,
            timeout=_PATIENCE_S,
            env=variables,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def paths(root: str, verb: str, *arguments: str) -> list[str] | None:
    answer = ask(root, verb, "-z", *arguments)
    return None if answer is None else [os.fsdecode(each) for each in answer.split(b"\0") if each]


def is_repository(root: str) -> bool:
    return os.path.exists(os.path.join(root, ".git"))


def head(root: str) -> str | None:
    answer = ask(root, "rev-parse", "HEAD") if is_repository(root) else None
    return answer.decode().strip() if answer else None


def changed(root: str, *commits: str) -> list[str] | None:
    """Between two commits, or between one and the files as they are."""
    return paths(root, "diff", "--name-only", "--no-renames", *commits, "--")


def ignored(root: str, candidates: list[str]) -> set[str]:
    given = b"\0".join(map(os.fsencode, candidates))
    answer = ask(root, "check-ignore", "-z", "--stdin", given=given) or b""
    return set(map(os.fsdecode, answer.split(b"\0")))
