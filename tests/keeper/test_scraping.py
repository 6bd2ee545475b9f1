import pytest
from hypothesis import given
from hypothesis import strategies as st

from azsup.keeper.ingest.text.lines import LineScanner
from azsup.keeper.ingest.text.output import OutputScraper
from azsup.keeper.ingest.tfevents import read_scalars


@pytest.mark.parametrize(
    ("line", "metrics", "step"),
    [
        ("loss=0.31", {"loss": 0.31}, None),
        ("Step: 1,200 Loss: 3.1e-2, Val Loss: .5.", {"loss": 0.031, "val_loss": 0.5}, 1200),
        ('{"step":7,"train/loss":-1,"tag":"a"}', {"train/loss": -1}, 7),
        (
            "{'loss': '0.69', 'lr': 5e-05, 'epoch': 0.5}",
            {"loss": 0.69, "lr": 5e-05, "epoch": 0.5},
            None,
        ),
        ("iter 10: loss 2.3100, time 41.20ms", {"loss": 2.31}, 10),
        ("Epoch [2/9], Step [30/600], Loss: 0.25", {"epoch": 2, "loss": 0.25}, 30),
        ("loss: tensor(0.5000, device='cuda:0') acc=91.5%", {"loss": 0.5, "acc": 91.5}, None),
        ("loss=inf", {"loss": float("inf")}, None),
        ("time: 12:30:45 on cuda:0, version=1.2.3, date: 2024-01-05", {}, None),
        ("train.py:12: UserWarning: 3 workers; found: 2 files; mode=inference", {}, None),
        ("Namespace(lr=0.1, steps=10000)", {}, None),
        (
            "    Train Loss: 1,234.5 Acc: 0.9 | [val] acc=0.8",
            {"train_loss": 1234.5, "acc": 0.9, "val_acc": 0.8},
            None,
        ),
        ("step 5 lr 3e-4 best loss 0.3", {"lr": 3e-4, "best_loss": 0.3}, 5),
        ("loss: 0.3121:  10%|#  | 10/100 [00:01<00:09,  9.9it/s]", {"loss": 0.3121}, None),
    ],
)
def test_numbers_in_a_line(line, metrics, step):
    found = LineScanner().scan(line)
    assert (found.metrics, found.step) == (metrics, step)


def test_a_stable_baselines_table_is_one_record():
    table = """\
---------------------------------
| rollout/           |          |
|    ep_rew_mean     | -1.2e+03 |
| time/              |          |
|    total_timesteps | 800      |
---------------------------------
"""
    (record,) = OutputScraper().feed(table.encode())
    assert (record["step"], record["rollout/ep_rew_mean"]) == (800, -1200)


def test_a_line_printed_beside_a_bar_takes_its_step_from_it():
    data = b"\r  3%|#  | 570/20000 [00:10<06:12, 52.15it/s]\r   \r{'loss': '2.591'}\n"
    (record,) = OutputScraper().feed(data)
    assert (record["step"], record["loss"]) == (570, 2.591)


def test_source_code_in_a_traceback_is_no_metric():
    assert OutputScraper().feed(b'  File "t.py", line 3, in f\n    x = f(dropout=0.1)\n') == []


def test_steps_and_progress_count_on_over_epochs():
    scraper = OutputScraper()
    lines = b"Epoch [1/5], Step [600/600], Loss: 0.3\nEpoch [2/5], Step [100/600], Loss: 0.2\n"
    assert [record["step"] for record in scraper.feed(lines)] == [600, 700]
    scraper.feed(b"Epoch 2/10:  50%|#  | 50/100 [00:05<00:05,  9.9it/s]\n")
    assert (scraper.bar.done, scraper.bar.total, scraper.bar.left_s) == (1.5, 10, 85)


def test_a_finished_start_up_bar_is_not_the_runs_progress():
    scraper = OutputScraper()
    scraper.feed(b"Loading: 100%|##| 2/2 [00:01<00:00,  1.9it/s]\nstep 1 loss=2.0\n")
    assert scraper.bar is None


def test_the_outer_of_two_bars_is_the_runs_progress():
    scraper = OutputScraper()
    scraper.feed(b"\repochs:  20%|##   | 2/10 [01:00<04:00, 30.00s/it]\n")
    scraper.feed(b"\rbatch:  50%|###  | 1.50k/3.00k [00:15<00:15, 100it/s, loss=0.5]\x1b[A\n")
    assert (scraper.bar.done, scraper.bar.total, scraper.bar.left_s) == (2, 10, 240)


@given(st.integers(1, 40))
def test_records_do_not_depend_on_how_the_output_is_cut_up(size):
    data = "é step=1 loss=0.125\r\n\x1b[32mstep=2 loss=1e-3\x1b[0m\n".encode()
    scraper = OutputScraper()
    records = [r for at in range(0, len(data), size) for r in scraper.feed(data[at : at + size])]
    assert [(r["step"], r["loss"]) for r in records] == [(1, 0.125), (2, 0.001)]


@given(st.binary(max_size=200))
def test_no_bytes_can_break_a_reader(tmp_path_factory, data):
    OutputScraper().feed(b"a=" + data + b"\n 5%|| 1/" + data + b" [::<?]\n")
    path = tmp_path_factory.getbasetemp() / "tfevents"
    path.write_bytes(len(data).to_bytes(8, "little") + bytes(4) + data + bytes(4))
    assert read_scalars(str(path), 0)[1] == len(data) + 16
