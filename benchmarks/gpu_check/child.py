"""A step's process:  python -m gpu_check.child MODULE FUNCTION [ARGUMENT]..."""

import faulthandler
import importlib
import math
import signal
import sys

from azsup.trainer import TrainerError, UserError
from gpu_check.probe import Probe, StepFailed

_ORPHAN_GRACE_S = 5


def main(module: str, function: str, *arguments: str) -> None:
    probe = Probe.from_environment()
    faulthandler.enable()
    # So that the log of a step that times out says where it was.
    faulthandler.dump_traceback_later(max(probe.left_s - 0.5, 0.1))
    # In case the parent is killed outright, and cannot end this.
    signal.alarm(math.ceil(max(probe.left_s, 0)) + _ORPHAN_GRACE_S)
    try:
        getattr(importlib.import_module(f"gpu_check.steps.{module}"), function)(probe, *arguments)
    except (StepFailed, TrainerError, UserError) as error:
        probe.report("error", None, str(error))
        sys.exit(1)
    except Exception as error:
        probe.report("error", None, f"{type(error).__name__}: {error}")
        raise


if __name__ == "__main__":
    main(*sys.argv[1:])
