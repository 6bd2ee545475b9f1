"""A trainer that ends at once, with a setting that is fitted to another."""

import azsup
from azsup.trainer import Adjustment, Settings, Trainer, setting


class FourthSettings(Settings):
    lot: int = setting(32, "Samples an update")
    piece: int | None = setting(None, "Samples at once; by default the whole lot")

    def fit(self, hardware):
        if self.piece is None:
            yield Adjustment("piece", self.lot, "the whole lot")
        elif self.piece > 100:
            yield Adjustment("piece", 100, "no more can be held")


def train(job):
    azsup.log(0, regret=job.settings.lot, piece=job.settings.piece)
    (path := job.checkpoint_dir / "weights").touch()
    azsup.saved(path)


TRAINER = Trainer(
    name="fourth",
    summary="For tests",
    settings=FourthSettings,
    train="fourth_trainer:train",
    main_metric="regret",
    lower_is_better=("regret",),
    length="lot",
)
