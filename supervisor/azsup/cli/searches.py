"""A search on the command line: starting one, and printing how it stands."""

import json
import os
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.text import Text

from azsup.cli.display import console, hint, print_table, say, state_text, text
from azsup.errors import UserError
from azsup.runs.home import runs_dir
from azsup.runs.searches import Search, SearchFolder
from azsup.runs.secrets import mask_values
from azsup.sweeps.grids import MOST_RUNS, Point
from azsup.sweeps.search.keepers import going_searches
from azsup.sweeps.search.status import SearchStatus, current_search, searches_named

if TYPE_CHECKING:
    from azsup.cli.launching import Launch
    from azsup.launch.plans import Plan


@dataclass(frozen=True)
class SearchOptions:
    space: Sequence[str]
    trials: int | None
    prune: bool
    parallel: int | None
    time_limit_s: float | None
    seed: int | None


def start(given: SearchOptions, launch: "Launch", words: list[str] | None) -> None:
    from azsup.sweeps.placeholders import check_placeholders
    from azsup.sweeps.planning import free_name
    from azsup.sweeps.search.space import parse_space, size_of, typed_space
    from azsup.sweeps.search.starting import known_goal, start_search, usual_parallel
    from azsup.sweeps.search.trials import checked_plan

    space = parse_space(typed := typed_space(given.space))
    if given.trials is None and given.time_limit_s is None:
        raise UserError("say when the search is to end, with --trials N or --time-limit D")
    notes, trials = list[str](), given.trials or MOST_RUNS
    if words:
        resume_args = launch.resume_args.split()
        notes += check_placeholders(words, resume_args, space, launch.force, "--search")
        plan = launch.plan(words)
    else:
        plan = checked_plan(space, lambda point: launch.plan(words, _assignments(point)))
    if (size := size_of(space)) < trials:
        notes.append(f"there are only {size} points to try, so it ends after those")
    parallel = given.parallel or usual_parallel(plan.spec.placement, trials)
    search = Search(
        typed,
        plan.spec,
        _repeat_template(launch, words, plan, list(space)),
        trials,
        parallel,
        seed=random.randrange(2**31) if given.seed is None else given.seed,
        prune=given.prune,
        time_limit_s=given.time_limit_s,
        digits=len(str(trials - 1)),
    )
    name = free_name(launch.name, f"{plan.spec.name}-search", range(MOST_RUNS), search.digits)
    if goal := known_goal(plan.spec):
        aim = f"the {'lowest' if goal.lowest else 'highest'} {goal.metric}"
    else:
        aim = "the best point"
        notes.append("its metric will be guessed from the first trial to finish. Or give --metric")
    for note in [*notes, *plan.notes]:
        say(f"azsup: {note}")
    what = f"for {aim} in {trials} trials, {parallel} at a time"
    if launch.dry_run:
        say(f"would search {what}", "bold")
        print_table(mask_values(typed).items(), indent=2)
        return
    start_search(name, search, plan)
    say(f"{name} searches {what}", "bold")
    say(f"  best: {hint('status', name)}   wait: {hint('wait', name)}   end: {hint('stop', name)}")


def _assignments(point: Point) -> list[str]:
    return [f"{key}={value}" for key, value in point.items()]


def _repeat_template(
    launch: "Launch", words: list[str] | None, plan: "Plan", keys: list[str]
) -> list[str]:
    if words:
        return ["azsup", "run", "--", *words]
    config = os.path.abspath(launch.config) if launch.config else None
    options = [("--profile", launch.profile), ("--config", config), ("--from", launch.branch_from)]
    settings = [*(launch.assignments or ()), *(f"{key}={{{key}}}" for key in keys)]
    options += [("--set", each) for each in settings]
    given = [word for option, value in options if value for word in (option, value)]
    return ["azsup", "run", plan.spec.trainer or "", *given]


def print_search(status: SearchStatus, as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(status.to_json()))
        return
    console.print(
        Text.assemble("search ", text(status.name, "bold"), " ", state_text(status.state))
    )
    print_table(([Text(label, "dim"), fact] for label, fact in status.facts()), indent=2)


def print_search_named(name: str | None, as_json: bool) -> None:
    if (folder := SearchFolder.find(name)) is None:
        raise UserError("--search needs the name of a search, which azsup sweep --search starts")
    print_search(current_search(folder), as_json)


def print_searches_of(name: str | None) -> None:
    """Below a table of runs: the search so named, or a line for each that is going."""
    if folder := SearchFolder.find(name):
        say("")
        print_search(current_search(folder))
    going = going_searches(runs_dir()) if name is None else []
    for status in searches_named(each.name for each in going):
        best = f". Best so far: {status.best_text}" if status.best_text else ""
        say(f"search {status.name} is {status.state}, {status.trials_text}{best}")
