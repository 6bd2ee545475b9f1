"""Which fitted values a change of settings has put out of date."""

from collections.abc import Sequence

from azsup.errors import UserError
from azsup.hardware.machine import Hardware
from azsup.runs.spec import Setting
from azsup.settings.layers import FITTED, Layer, resolve, stored_layers
from azsup.settings.registry import Trainer


def outdated_fits(
    trainer: Trainer, before: dict[str, Setting], changes: Sequence[Layer], hardware: Hardware
) -> list[str]:
    """Those that fitting afresh would give again without the changes, but not with them.

    So a value that was lowered for memory or cut down from a user's choice stays, and so does one
    that the changes have no bearing on, whatever has happened to the hardware.
    """
    fixed = {"device", *trainer.settings.marked("shape")}
    outdated: list[str] = []
    for key in before if any(layer.values for layer in changes) else ():
        if before[key].source != FITTED or key in fixed:
            continue
        others = {name: each for name, each in before.items() if name not in (key, *outdated)}
        kept = stored_layers(trainer, others)
        try:
            old, new = (
                resolve(trainer, layers, hardware, check_memory=False).settings[key]
                for layers in (kept, [*kept, *changes])
            )
        except UserError:
            continue  # If the changes are at fault, applying them will say so.
        if old.value == before[key].value != new.value and new.source in (FITTED, "default"):
            outdated.append(key)
    return outdated
