"""The registration. azsup imports this to list and check settings, so keep it light."""

from azsup.trainer import Settings, Trainer, setting


class LineSettings(Settings):
    steps: int = setting(300, "Updates to make", ge=1)
    rate: float = setting(0.05, "Learning rate", "live", gt=0)
    chunk: int = setting(1000, "Points held in memory at once", "lowerable", ge=1)


TRAINER = Trainer(
    name="line",
    summary="Fit a line by gradient descent",
    settings=LineSettings,
    train="line_fit.training:train",
    main_metric="loss",
    plots=(("loss",), ("slope",)),
    length="steps",
)
