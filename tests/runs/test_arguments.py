import pytest

from azsup.runs.arguments import as_parameters, script_name, with_replacements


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


@pytest.mark.parametrize(
    ("command", "changes", "changed"),
    [
        ("t.py --lr 0.1 data --n 2", "--lr 0.2", "t.py --lr 0.2 data --n 2"),
        ("t.py --batch_size=8 --n -1", "--batch-size 4 --n=-2", "t.py --batch-size 4 --n=-2"),
        ("t.py --amp data", "--amp --new 1", "t.py --amp data --new 1"),
        ("t.py --sizes 1 2 3 --n 1", "--sizes 4", "t.py --sizes 4 --n 1"),
        ("t.py --sets a b c --n 1", "--sets d e", "t.py --sets d e --n 1"),
        ("t.py --t a --n 1 --t b", "--t c --t d", "t.py --t c --t d --n 1"),
        ("t.py a.lr=1 +b=2", "b=3 a.lr=4 c=5", "t.py a.lr=4 +b=3 c=5"),
        ("torchrun --nnodes 2 t.py", "--nnodes 1 --lr 1", "torchrun --nnodes 1 t.py --lr 1"),
        ("t.py --lr-decay 1 -- rest", "--lr 2", "t.py --lr-decay 1 --lr 2 -- rest"),
    ],
)
def test_new_arguments_replace_those_of_the_same_name(command, changes, changed):
    assert with_replacements(command.split(), changes.split()) == changed.split()
