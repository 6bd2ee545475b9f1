import pytest

from azsup.errors import UserError
from azsup.runs.goal import Goal, likely_main, lower_is_better


@pytest.mark.parametrize(
    ("names", "main", "lowest"),
    [
        ("epoch lr loss val_acc val_loss", "val_loss", True),
        ("train/loss Accuracy/val", "Accuracy/val", False),
        ("v_num train_loss val_loss_step val_loss", "val_loss", True),
        ("loss grad_norm eval_runtime eval_samples_per_second eval_loss", "eval_loss", True),
        ("loss eval_runtime eval_steps_per_second", "loss", True),
        ("train/value_loss train/loss rollout/ep_len_mean rollout/ep_rew_mean", 3, False),
        ("rollout/ep_rew_mean eval/mean_ep_length eval/mean_reward", 2, False),
        ("losses/value_loss charts/SPS charts/episodic_return", 2, False),
        ("policy_loss test_acc valWER", "valWER", True),
        ("epoch policy_loss loss acc", "loss", True),
        ("epoch lr zeal", "zeal", False),
    ],
)
def test_validation_comes_before_training_and_reward_before_loss(names, main, lowest):
    names = names.split()
    main = main if isinstance(main, str) else names[main]
    assert (likely_main(names), lower_is_better(main)) == (main, lowest)


def test_the_option_names_a_metric_and_perhaps_a_direction():
    assert Goal.parse("val_loss") == Goal("val_loss", True)
    assert Goal.parse("val_loss:MAX") == Goal("val_loss", False)
    assert Goal.parse("a:b:min") == Goal("a:b", True)
    for text in ("", ":min", "acc:highest"):
        with pytest.raises(UserError, match="NAME:min"):
            Goal.parse(text)
