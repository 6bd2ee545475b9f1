"""Recording where a run is started from, so that it can be resumed from anywhere."""

import os
import shutil
from collections.abc import Mapping, Sequence

from azsup.code.recording import version_of
from azsup.code.sources import find_project, is_worth_recording
from azsup.errors import CommandNotFound, UserError
from azsup.keeper.process.environment import is_recorded
from azsup.remembering import remembered
from azsup.runs.spec import Origin

# These differ in every login, and no script depends on the old ones.
_PER_LOGIN = (
    "SSH_",
    "XDG_SESSION",
    "TMUX",
    "TERM",
    "STY",
    "WINDOW",
    "COLORTERM",
    "DBUS_",
    "VSCODE_",
)
_SHELL_OWN = ("_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES", "DISPLAY", "MOTD_SHOWN")


def record_origin(
    command: Sequence[str], environment: Mapping[str, str], is_trainer: bool = False
) -> Origin:
    try:
        cwd = os.getcwd()
    except FileNotFoundError:
        raise UserError("the current folder has been deleted. Change to another") from None
    recorded = {name: value for name, value in environment.items() if is_recorded(name, value)}
    origin = Origin(
        cwd=cwd,
        executable=_locate(command[0]),
        variables=recorded,
        other_variables=sorted(environment.keys() - recorded.keys()),
    )
    if not is_worth_recording(cwd, is_trainer):
        return origin
    return origin.with_code(version_of(find_project(cwd, command)))


@remembered
def _locate(program: str) -> str:
    if found := shutil.which(program):
        return os.path.abspath(found)  # Links are kept: a virtual environment's python is one.
    if os.path.isfile(program):
        how = f"python {program}" if program.endswith(".py") else f"./{program}, after chmod +x"
        raise CommandNotFound(f'"{program}" is a file, but not a command. Run it as: {how}')
    hint = " To run a whole line, use: -- bash -c '...'" if " " in program else ""
    raise CommandNotFound(f'command "{program}" not found. Check its spelling and PATH.{hint}')


def differences(origin: Origin, caller: Mapping[str, str]) -> list[str]:
    """What a user who resumes from this environment should know."""
    missing = [
        name
        for name in origin.other_variables
        if name not in caller and name not in _SHELL_OWN and not name.startswith(_PER_LOGIN)
    ]
    notes = [f"set when the run began, but not now: {', '.join(missing)}"] if missing else []
    for name, value in caller.items():
        kept = origin.variables.get(name)
        if name.startswith("CUDA_") and is_recorded(name, value) and kept != value:
            notes.append(f"{name} stays as the run began: {'unset' if kept is None else kept}")
    return notes
