"""Whether a run fits in the memory that is free now, and what can be lowered so that it does."""

from azsup.errors import UserError
from azsup.hardware.machine import Hardware
from azsup.settings.model import Adjustment, Settings
from azsup.units import format_bytes

_MOST_HALVINGS = 8


def shortfall(settings: Settings, hardware: Hardware) -> str | None:
    need = settings.estimate_memory()
    if need is None:
        return None
    index = int(settings.device.partition(":")[2] or 0)
    gpus = hardware.gpus[index : index + 1] if settings.device.startswith("cuda") else ()
    in_host_bytes = need.gpu_bytes if gpus and gpus[0].unified_memory else 0
    for kind, needed, free in (
        ("GPU memory", need.gpu_bytes, gpus[0].free_bytes if gpus else None),
        ("memory", need.host_bytes + in_host_bytes, hardware.free_memory_bytes),
    ):
        if free is not None and needed > free:
            return (
                f"it needs about {format_bytes(needed)} of {kind}, and {format_bytes(free)} is free"
            )
    return None


def fit_memory(settings: Settings, hardware: Hardware) -> list[Adjustment]:
    """Halve the lowerable settings until the run fits. Refuses a run that never does."""
    reason = shortfall(settings, hardware)
    if reason is None:
        return []
    sizes = {key: getattr(settings, key) for key in settings.marked("lowerable")}
    for halvings in range(1, _MOST_HALVINGS + 1):
        lower = {k: max(1, v >> halvings) for k, v in sizes.items() if isinstance(v, int) and v > 1}
        if shortfall(settings.model_copy(update=lower), hardware) is None:
            return [Adjustment(key, value, reason) for key, value in lower.items()]
    raise UserError(
        f"this run does not fit: {reason}. Free some (azsup doctor shows who holds it), choose a "
        "smaller profile, wait for a GPU with --queue, or try anyway with --force"
    )
