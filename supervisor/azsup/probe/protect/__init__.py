"""What keeps a PyTorch script's work safe: rescue checkpoints, the guard, and `lr_scale`."""

RESCUE_DIR = "rescue"
LR_SCALE = "lr_scale"


def is_lr_scale(value: object) -> bool:
    is_bool = isinstance(value, bool)
    return isinstance(value, (int, float)) and not is_bool and 0 <= value < float("inf")
