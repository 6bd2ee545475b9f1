"""The public surface, as lines. After adding to it:  python -m tests.promises.surface"""

import inspect
from pathlib import Path

import typer

import azsup
import azsup.trainer
from azsup.cli.app import build_app
from azsup.insight.doctor.checks import Check
from azsup.insight.findings import Finding
from azsup.insight.why import Explanation, PhaseUse
from azsup.keeper.diagnosis import causes
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Snapshot, State
from azsup.runs.spec import Spec
from azsup.runs.status import RunStatus
from azsup.runs.wanted import Wanted
from azsup.schedulers.slurm.endings import ENDINGS
from azsup.settings.profiles import _SHIPPED
from azsup.settings.registry import load_trainer
from azsup.settings.values import choices

PINNED = Path(__file__).with_name("surface.txt")
JSON_OBJECTS = {"why": Explanation, "why phase": PhaseUse, "why finding": Finding, "doctor": Check}


def _parameters(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at {place}"
        yield f"{name}({each.name}{where})"


def _python(module):
    for name in module.__all__:
        value, full = getattr(module, name), f"{module.__name__}.{name}"
        yield full
        if inspect.isfunction(value):
            yield from _parameters(full, value)
        elif inspect.isclass(value):
            yield from (f"{full}.{key}" for key in getattr(value, "__dataclass_fields__", ()))
            for key, member in vars(value).items():
                if inspect.isfunction(member) and not key.startswith("_"):
                    yield from _parameters(f"{full}.{key}", member)


def _commands(name, command):
    yield name
    for parameter in command.params:
        yield from (f"{name} {flag}" for flag in parameter.opts if flag.startswith("-"))
    for verb, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {verb}", inner)


def surface():
    lines = {*_python(azsup), *_python(azsup.trainer)}
    lines |= set(_commands("azsup", typer.main.get_command(build_app())))
    status = RunStatus(RunFolder(Path("/none")), Spec("", 0, []), Snapshot(), Wanted())
    lines |= {f"status key {key}" for key in status.to_json()}
    for name, kind in JSON_OBJECTS.items():
        lines |= {f"{name} key {key}" for key in kind.__dataclass_fields__}
    lines |= {f"state {state}" for state in State}
    known = [
        *causes.KNOWN,
        *(each for each in vars(causes).values() if isinstance(each, causes.Known)),
    ]
    lines |= {f"cause {each.kind}" for each in (*known, *ENDINGS)}
    lines |= {f"profile {path.stem}" for path in _SHIPPED.glob("*.toml")}
    for trainer in ("alphazero", "transformer", "sac"):
        for key, field in load_trainer(trainer).settings.model_fields.items():
            lines.add(f"setting {trainer} {key}")
            lines |= {f"setting {trainer} {key}={value}" for value in choices(field.annotation)}
    return lines


if __name__ == "__main__":
    pinned = set(PINNED.read_text().splitlines()) if PINNED.exists() else set()
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned | surface())))
