"""The environment that a run's processes see, and how much of it is recorded."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from azsup import probe
from azsup.client.link import ATTEMPT_VARIABLE, RUN_VARIABLE, SLURM_STEP_VARIABLE
from azsup.hardware import processes
from azsup.remembering import remembered
from azsup.runs.secrets import mask_text
from azsup.runs.spec import Origin, Spec

_INJECT_DIR = str(Path(__file__).parents[2] / "probe" / "inject")
_OURS = (RUN_VARIABLE, ATTEMPT_VARIABLE, SLURM_STEP_VARIABLE, probe.VARIABLE)
_LOCATING = re.compile(
    r"PATH|PYTHONPATH|PYTHONHOME|PYTHONUSERBASE|VIRTUAL_ENV|LD_LIBRARY_PATH|LD_PRELOAD"
    r"|(CONDA|CUDA|CUDNN|PYENV)_\w+|(NVIDIA|HIP|ROCR)_VISIBLE_DEVICES|LOADEDMODULES|MODULEPATH"
)
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH")
_SECRET_VALUE = re.compile(r"://\S*[@?]")  # A URL's login or query may hold one under any name.


def is_recorded(name: str, value: str) -> bool:
    """Whether a variable locates software or GPUs. Any other may be a secret."""
    secret = _SECRET_NAME.search(name) or _SECRET_VALUE.search(value) or mask_text(value) != value
    return bool(_LOCATING.fullmatch(name)) and not secret


@remembered
def callers_environment() -> dict[str, str]:
    """This process's variables, as the user gave them."""
    variables = without_ours(os.environ)
    original = processes.environment(os.getpid())
    if original and "LC_CTYPE" not in original:
        variables.pop("LC_CTYPE", None)  # Python adds it in the C locale.
    return variables


def without_ours(environment: Mapping[str, str]) -> dict[str, str]:
    variables = {k: v for k, v in environment.items() if k not in _OURS}
    first, _, rest = variables.get("PYTHONPATH", "").partition(os.pathsep)
    if first == _INJECT_DIR:
        del variables["PYTHONPATH"]
        variables |= {"PYTHONPATH": rest} if rest else {}
    return variables


def restored(origin: Origin, caller: Mapping[str, str]) -> dict[str, str]:
    """The recorded variables as they were, and all others from the caller."""
    others = {name: value for name, value in caller.items() if not is_recorded(name, value)}
    return others | origin.variables | ({"PWD": origin.cwd} if "PWD" in others else {})


def for_attempt(base: Mapping[str, str], run_dir: Path, token: str, spec: Spec) -> dict[str, str]:
    level = probe.OFF if not spec.policy.probe else probe.FAILURES if spec.trainer else None
    return {
        **base,
        **({SLURM_STEP_VARIABLE: base["SLURM_STEP_ID"]} if "SLURM_STEP_ID" in base else {}),
        **({probe.VARIABLE: level} if level else {}),
        RUN_VARIABLE: str(run_dir),
        ATTEMPT_VARIABLE: token,
        "PYTHONUNBUFFERED": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, [_INJECT_DIR, base.get("PYTHONPATH")])),
    }
