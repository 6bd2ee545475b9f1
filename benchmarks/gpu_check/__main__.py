"""Run the GPU tests and benchmarks within eight minutes, and print each result beside its aim."""

import argparse
import contextlib
import sys

from azsup.errors import UserError, did_you_mean
from azsup.hardware.machine import Hardware, read_hardware
from azsup.settings.profiles import is_auto, load_profile, pick_profile
from azsup.units import format_duration, parse_duration
from gpu_check import header, plan, runner, scratch, table

_TIME_LIMIT_S = 480.0
_LEAST_TIME_S = 30.0


def main() -> int:
    options = _parser().parse_args()
    hardware, on_cpu = read_hardware(), options.device == "cpu"
    try:
        steps = _chosen(options.only)
        if not (on_cpu or hardware.has_gpu):
            raise UserError(
                f"{hardware.gpus_hidden or 'no NVIDIA GPU is visible'}. See: scripts/azsup doctor\n"
                "To run the same steps at tiny sizes: scripts/gpu-check --device cpu"
            )
        profile = _profile(options.profile, on_cpu, hardware)
        machine = header.read_machine(hardware)
        with scratch.folder() as folder:
            # One card: with several, plain `cuda` would spread self-play over them all.
            device = "cpu" if on_cpu else "cuda:0"
            print(f"At most {format_duration(options.time_limit)}. Logs: {folder}", file=sys.stderr)
            outcomes = runner.run(
                steps, folder, options.time_limit, scratch.environment(folder, device, profile)
            )
    except UserError as error:
        print(f"gpu-check: {error}", file=sys.stderr)
        return error.exit_code
    lines = [*header.lines(machine, profile, on_cpu, outcomes), "", *table.lines(outcomes)]
    text = "\n".join(lines) + "\n"
    with contextlib.suppress(OSError):  # A full disk must not cost the table.
        (folder / "table.txt").write_text(text)
    print(text, end="")
    return runner.exit_status(outcomes)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument(
        "--device",
        choices=["cuda", "cpu"],
        default="cuda",
        help="cpu runs the same steps at tiny sizes. CUDA_VISIBLE_DEVICES chooses among cards",
    )
    parser.add_argument("--profile", default="auto", help="by default, the one that fits the card")
    parser.add_argument(
        "--only",
        nargs="+",
        action="extend",
        metavar="STEP",
        help=f"give all the time to some of: {', '.join(plan.NAMES)}",
    )
    parser.add_argument(
        "--time-limit", type=_time_limit, default=_TIME_LIMIT_S, metavar="D", help="8m by default"
    )
    parser.add_argument(  # scripts/gpu-check has acted on it by now.
        "--wheels",
        metavar="DIR",
        help="with no network: use $PYTHON's packages, and the rest from this folder",
    )
    return parser


def _time_limit(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if seconds < _LEAST_TIME_S:
        raise argparse.ArgumentTypeError(f"allow at least {_LEAST_TIME_S:.0f}s")
    return seconds


def _chosen(names: list[str] | None) -> list[plan.Step]:
    for name in names or ():
        if name not in plan.NAMES:
            raise UserError(f'there is no step "{name}".{did_you_mean(name, plan.NAMES)}')
    return plan.with_needs(names or plan.NAMES)


def _profile(reference: str, on_cpu: bool, hardware: Hardware) -> str:
    """As the steps must name it, from another folder."""
    if is_auto(reference):
        return "cpu" if on_cpu else pick_profile(hardware)[0]
    return str(load_profile(reference).path.absolute())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:  # Before the first step or after the last.
        sys.exit(130)
