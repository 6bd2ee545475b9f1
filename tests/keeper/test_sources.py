"""Which source a metric, and the run's step, is taken from."""

import json

import pytest

from azsup.keeper.ingest.intake import Intake
from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.metrics import read_metrics
from azsup.runs.snapshot import Attempt, Snapshot
from azsup.runs.spec import Spec


class Run:
    def __init__(self, path):
        self.folder, self.attempt = RunFolder(path), Attempt(1, "1-x", 0.0, 0)
        self.folder.make_room()
        self.folder.write_spec(Spec("r", 0.0, ["python"]))
        self.snapshot = Snapshot(attempt=self.attempt)
        self.replace_keeper()

    def replace_keeper(self):
        self.intake = Intake(self.folder, self.snapshot, scrape=True)

    def log(self, stream, step, **values):
        record = {"step": step, "time": 1.0, **values}
        files.append(self.folder.reports_dir / f"{stream}.host.jsonl", record)

    def print(self, line):
        with (self.folder.output_dir / f"log.{0:015}").open("a") as file:
            print(line, file=file)

    def reach(self, step, **more):
        position = json.dumps({"pid": 1, "writes": step, "step": step, **more})
        (self.folder.reports_dir / "position.1.0.host.json").write_text(position)

    def look(self, later_s=0):
        self.snapshot.clock.base_s += later_s
        return self.intake.read(self.attempt)

    def values(self, name):
        return [record[name] for record in read_metrics(self.folder) if name in record]


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def test_a_metric_comes_from_the_best_source_that_has_it_under_any_spelling(run):
    run.log("wandb", 1, **{"train/loss": 1.0, "acc": 1.0})
    run.log("mlflow", 1, acc=2.0, bleu=2.0)
    run.print("step 1 loss=3.0 bleu=3.0 reward=3.0")
    run.look()
    run.replace_keeper()
    run.print("step 2 loss=3.0")
    run.look()
    assert run.snapshot.metrics == {"train/loss": 1.0, "acc": 1.0, "bleu": 2.0, "reward": 3.0}
    assert (run.values("loss"), run.values("acc")) == ([], [1.0])


def test_the_client_beats_a_logger(run):
    run.log("metrics", 1, loss=1.0)
    run.log("wandb", 9, loss=2.0, acc=2.0)
    run.look()
    assert (run.snapshot.step, run.values("loss"), run.values("acc")) == (1, [1.0], [2.0])


@pytest.mark.parametrize(
    ("name", "kept"), [("train_loss", []), ("d_loss", []), ("val_loss", [1.0])]
)
def test_the_inferred_loss_is_kept_only_if_the_script_reports_none(run, name, kept):
    run.reach(1)
    run.log("inferred", 1, loss=1.0, lr=0.1)
    run.look()
    run.print(f"step 10 {name}=2.0")
    run.look(later_s=6)
    assert (run.values("loss"), run.values("lr")) == (kept, [0.1])


def test_a_source_that_speaks_late_takes_over_and_the_journal_says_so(run):
    run.reach(1)
    run.log("inferred", 1, loss=1.0)
    run.look()
    run.look(later_s=6)
    run.log("framework", 2, **{"train/loss": 2.0})
    run.log("inferred", 2, loss=1.0)
    run.look()
    assert (run.snapshot.metrics, run.values("loss")) == ({"train/loss": 2.0}, [1.0])
    assert "no longer from the probe" in run.folder.journal_file.read_text()


def test_a_count_of_updates_beats_a_count_of_lines_and_loses_to_a_printed_step(run):
    run.reach(500)
    run.print("loss=1.0\nloss=0.5")
    run.log("wandb_counted", 7, acc=0.5)
    run.look()
    assert run.snapshot.step == 500
    run.log("mlflow", 0, baseline=0.5)  # Once, and never again.
    run.look()
    assert run.snapshot.step == 500
    run.print("step 9000 loss=0.4\nstep 9001 loss=0.3")
    run.reach(501)
    run.look()
    assert run.snapshot.step == 9001


def test_a_frameworks_total_beats_a_bar_and_a_step_is_life(run):
    run.reach(25, total=100, from_framework=True)
    assert run.look()
    run.print("Validation:  90%|#  | 9/10 [00:09<00:01,  1.0it/s]")
    run.look()
    assert (run.snapshot.progress.done, run.snapshot.progress.total) == (25, 100)
    assert not run.look()
