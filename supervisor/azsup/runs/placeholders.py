"""`{key}` in a command. `{name}` and `{dir}` give each run its own output folder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from azsup.runs.home import runs_dir
from azsup.runs.spec import Spec

OWN = ("name", "dir")
_OWN = re.compile(r"(?<!\$)\{(name|dir)\}")  # ${name} is the shell's.


def has_own_values(words: Sequence[str]) -> bool:
    return any(map(_OWN.search, words))


def with_own_values(spec: Spec, name: str) -> Spec:
    """The spec of the run of this name. It keeps the words as they were, for a rerun."""
    own = {"name": name, "dir": str(runs_dir() / name)}
    command, resume_args = spec.command, spec.policy.resume_args
    return replace(
        spec,
        name=name,
        command=_filled(command, own),
        policy=replace(spec.policy, resume_args=_filled(resume_args, own)),
        template=command if has_own_values(command) else None,
        resume_template=resume_args if has_own_values(resume_args) else None,
    )


def _filled(words: Sequence[str], own: Mapping[str, str]) -> list[str]:
    return [_OWN.sub(lambda found: own[found[1]], word) for word in words]
