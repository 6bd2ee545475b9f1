import pytest

from azsup.trainer import Job
from azsup_trainers.alphazero.train.loop import train
from tests.trainers.alphazero.slow_twins import tiny


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The checkpoints of a small run on 2×3 boxes."""
    folder = tmp_path_factory.mktemp("trained")
    sizes = {"iterations": 3, "games": 400, "epochs": 3, "filters": 32, "rating_games": 40}
    settings = tiny(**sizes, learning_rate=0.01, promote_at=0)
    train(Job(settings, folder))
    return folder
