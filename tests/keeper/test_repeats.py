"""Which output is life. Each case is a function of the second at which it is printed."""

from itertools import pairwise

import pytest

from azsup.keeper.repeats import Repeats


def clock(at):
    return f"{at // 60:02}:{at % 60:02}"


HUNG = {
    "one warning": lambda at: "WARNING: still waiting for the other node\n",
    "a time of day": lambda at: f"2026-03-01 12:{clock(at)},{at * 7 % 1000:03} INFO alive\n",
    "ISO time": lambda at: f'{{"ts": "2026-03-01T12:{clock(at)}.{at:06}Z", "msg": "alive"}}\n',
    "glog": lambda at: f"W0301 12:{clock(at)}.{at:06} 4711 socket.cpp:464] waiting for store\n",
    "Unix time": lambda at: f"[{1772366400.25 + at}] heartbeat\n",
    "Unix milliseconds": lambda at: f"heartbeat t={1772366400250 + 1000 * at}\n",
    "time waited": lambda at: f"still waiting for the lock ({at} seconds so far)\n",
    "minutes waited": lambda at: f"alive, {at * 7 // 60}m{at * 7 % 60}s\n",
    "a back-off": lambda at: f"connection refused, retrying in {at * 37 % 50 / 10} s\n",
    "elapsed": lambda at: f"alive elapsed={at}.3\n",
    "each rank in turn": lambda at: f"[rank{at % 8}] waiting at the barrier\n",
    "a dump of stacks": lambda at: "".join(f'  File "a.py", line {n}\n' for n in range(150)),
    "a frozen bar": lambda at: (
        f"\r  8%|▊  | 8/100 [{clock(at)}<{clock(11 * at)}, {8 / at:.2f}it/s]"
    ),
    "a bar with no total": lambda at: f"\r80it [{clock(at)}, {at / 80:.2f}s/it]",
    "Rich's bar": lambda at: f"\r\x1b[2K{'⠋⠙⠹⠸'[at % 4]} Epoch 1 ━━━ 8/100 0:{clock(at)} • -:--:--",
    "Keras's bar": lambda at: "\b" * 40 + f"\r 8/100 [=>....] - ETA: {at * 9}s - loss: 2.2",
    "a spinner": lambda at: "\rloading " + "|/-\\"[at % 4],
    "blank lines": lambda at: "\n",
}
WORKING = {
    "steps": lambda at: f"12:{clock(at)} step {at}\n",
    "losses alone": lambda at: f"loss {1 / at:.5f}\n",
    "tokens": lambda at: f"seen {10**6 * at} tokens\n",
    "samples of text": lambda at: f"sample: {' '.join('abcdefghij'[int(d)] for d in str(at))}\n",
    "a bar that moves": lambda at: f"\reval {at}/900 [{clock(at)}<10:00, 1.00it/s]",
    "dots": lambda at: ".",
    "a step among warnings": lambda at: f"step {at}\n" + "UserWarning: deprecated\n" * 500,
    "measured times": lambda at: f"batch took 0.{(31, 29, 33, 30)[at % 4]}s\n",
    "throughputs": lambda at: f"{500 + at * 0.37:.2f} img/s\n",
    "the same evaluation each epoch": lambda at: (
        f"eval batch {at % 20}\n" if at % 20 else f"epoch {at // 20} done\n"
    ),
}


def news(output):
    repeats = Repeats()
    return [repeats.has_news(output(at).encode()) for at in range(1, 121)]


@pytest.mark.parametrize("case", HUNG)
def test_output_that_only_repeats_itself_is_soon_no_life(case):
    assert not any(news(HUNG[case])[16:])


@pytest.mark.parametrize("case", WORKING)
def test_output_that_says_something_new_is_never_quiet_for_long(case):
    found = news(WORKING[case])
    assert all(map(any, pairwise(found)))


def test_an_evaluation_is_new_again_after_progress_that_was_not_printed():
    repeats = Repeats()
    assert [repeats.has_news(b"evaluating\n") for _ in range(2)] == [True, False]
    repeats.note_progress()
    assert [repeats.has_news(b"evaluating\n") for _ in range(2)] == [True, False]
