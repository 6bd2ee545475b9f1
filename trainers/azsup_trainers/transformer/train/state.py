"""Where a run stands: the part of a checkpoint that is neither weights nor optimiser."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from azsup_trainers.common.streams import Waits
from azsup_trainers.transformer.data.plan import Position
from azsup_trainers.transformer.train.meter import Totals
from azsup_trainers.transformer.train.validation import Score


@dataclass
class State:
    step: int = 0
    position: Position = field(default_factory=Position)
    totals: Totals = field(default_factory=Totals)
    validation_due: bool = False
    validated_steps: list[int] = field(default_factory=list)
    averaged_step: int = 0
    best: Score | None = None
    best_name: str = ""
    validations_since_best: int = 0
    train_digest: str = ""
    valid_digest: str = ""

    def state_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_state_dict(cls, tree: dict[str, Any]) -> "State":
        nested: dict[str, Any] = {
            "position": Position(*tree["position"]),
            "totals": Totals(**tree["totals"] | {"syncs": Waits(**tree["totals"]["syncs"])}),
            "best": tree["best"] and Score(**tree["best"]),
        }
        return cls(**tree | nested)
