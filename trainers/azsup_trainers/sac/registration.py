"""How azsup finds this trainer."""

from azsup.trainer import Trainer
from azsup_trainers.sac.settings import SacSettings

TRAINER = Trainer(
    name="sac",
    summary="Soft Actor-Critic on a Gymnasium task, or on PCB placement",
    settings=SacSettings,
    train="azsup_trainers.sac.training:train",
    main_metric="eval_return",
    plots=(("eval_return", "episode_return"), ("critic_loss",), ("hpwl",), ("temperature",)),
    exports=("checkpoint.json", "weights.safetensors"),
)
