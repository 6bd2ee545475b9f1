import pytest

from azsup.runs.arguments import as_parameters, script_name


@pytest.mark.parametrize(
    ("command", "script", "parameters"),
    [
        ("python -u a/t.py --lr 1e-3 data --amp", "t.py", {"lr": 0.001, "amp": True}),
        ("torchrun --nnodes 2 t.py --batch-size=8 -j -1", "t.py", {"batch_size": 8, "j": -1}),
        ("python -m torch.distributed.run --nnodes 1 -m a.b --n 1 2", "a.b", {"n": [1, 2]}),
        ("python t.py optim.lr=0.5 +tiny=true", "t.py", {"optim.lr": 0.5, "tiny": True}),
        ("python -c x=1 --out a=b", "python", {"out": "a=b"}),
        ("./train --seed 3 -- --not ours", "train", {"seed": 3}),
    ],
)
def test_a_commands_own_flags_are_its_parameters(command, script, parameters):
    assert (script_name(command.split()), as_parameters(command.split())) == (script, parameters)
