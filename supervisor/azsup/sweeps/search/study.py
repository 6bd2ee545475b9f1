"""`study.log`: the search as an Optuna study, which decides on pruning and opens in Optuna's tools.

`trials.json` is the record. The study follows it, and catches up after a crash.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from azsup.runs import files
from azsup.runs.goal import Goal
from azsup.runs.searches import SearchFolder, Trial
from azsup.runs.secrets import mask_text
from azsup.sweeps.search.choosing import optuna_trial
from azsup.sweeps.search.space import Space

_FINISHED_BEFORE_PRUNING = 3
_WARM_UP_SHARE = 0.1
_STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Study:
    def __init__(self, folder: SearchFolder, space: Space, goal: Goal) -> None:
        self._space, path = space, folder.study_file
        _repair(path)
        self._storage = JournalStorage(JournalFileBackend(str(path)))
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=folder.name,
            direction="minimize" if goal.lowest else "maximize",
            load_if_exists=True,
        )
        if "metric" not in self._study.user_attrs:
            self._study.set_user_attr("metric", goal.metric)
        self._id = self._storage.get_study_id_from_name(folder.name)
        stored = self._study.get_trials(deepcopy=False)
        self._count = len(stored)
        self._open = {trial.number for trial in stored if not trial.state.is_finished()}

    def follow(self, trials: Sequence[Trial]) -> None:
        """Add the trials that it lacks, and tell it the results that it lacks."""
        for trial in trials[self._count :]:
            facts = {"state": TrialState.RUNNING, "user_attrs": {"run": trial.run}}
            self._study.add_trial(optuna_trial(self._space, trial, **facts))
            self._count += 1
            self._open.add(trial.number)
        for trial in trials:
            if trial.number in self._open and trial.state != "running":
                if trial.reason:
                    reason = mask_text(trial.reason)
                    self._storage.set_trial_user_attr(self._trial_id(trial), "reason", reason)
                value = trial.value if trial.state == "finished" else None
                self._study.tell(trial.number, value, _STATES[trial.state])
                self._open.remove(trial.number)

    def report(self, trial: Trial, values: Iterable[tuple[int, float]]) -> None:
        """Each is a count of the trial's reports, and its best value among those."""
        trial_id = self._trial_id(trial)
        known = self._storage.get_trial(trial_id).intermediate_values
        for count, value in values:
            if known.get(count) != value:
                self._storage.set_trial_intermediate_value(trial_id, count, value)

    def should_prune(self, trial: Trial, trials: Sequence[Trial]) -> bool:
        shortest = min((each.reports for each in trials if each.state == "finished"), default=0)
        warm_up = round(_WARM_UP_SHARE * shortest)
        pruner = optuna.pruners.MedianPruner(_FINISHED_BEFORE_PRUNING, n_warmup_steps=warm_up)
        return pruner.prune(self._study, self._storage.get_trial(self._trial_id(trial)))

    def _trial_id(self, trial: Trial) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._id, trial.number)


def _repair(path: Path) -> None:
    """A killed keeper may leave Optuna's lock, and a power cut or a full disk half a line."""
    path.with_name(f"{path.name}.lock").unlink(missing_ok=True)
    if files.size(path):
        content = path.read_bytes()
        if (whole := content.rfind(b"\n") + 1) < len(content):
            os.truncate(path, whole)
