"""What is typed after `/` in the list of runs: words, `tag:`, `since:`, `project:` and rules."""

import functools
import os
import re
from dataclasses import dataclass

from azsup.errors import UserError
from azsup.experiments.filtering import Filter
from azsup.runs.labels import project_of
from azsup.runs.rules import parse_rule
from azsup.runs.status import RunStatus
from azsup.units import parse_duration

EXAMPLES = "train.py  tag:paper  since:7d  project:.  lr>=1e-3  best<0.1"
_TERM = re.compile(r"\S+\s+plateau\s+\S+|[^\s<>=!]+\s*[<>=!]+\s*\S*|\S+")


@dataclass(frozen=True)
class RunFilter:
    parts: Filter
    words: tuple[str, ...]
    projects: tuple[str, ...]
    problem: str | None  # With a term that was left out, perhaps as it is still being typed.

    def admits(self, status: RunStatus) -> bool:
        facts = _searched(status) if self.words else ""
        return (
            all(word in facts for word in self.words)
            and all(each in status.project.lower() for each in self.projects)
            and self.parts.admits(status)
        )


@functools.lru_cache(8)
def parse_filter(typed: str) -> RunFilter:
    tags, rules, words, projects = [], [], [], []
    since_s = project = problem = None
    for term in _TERM.findall(typed):
        key, _, value = term.partition(":")
        try:
            if key == "tag" and value:
                tags.append(value)
            elif key == "since" and value:
                since_s = parse_duration(value)
            elif term == "project:.":
                project = project_of(os.getcwd())
            elif key == "project" and value:
                projects.append(value.lower())
            elif re.search(r"[<>=]|\splateau\s", term):
                rules.append(parse_rule(term, allow_text=True))
            else:
                words.append(term.lower())
        except (UserError, ValueError) as error:
            problem = str(error)
    return RunFilter(Filter(tags, since_s, project, rules), tuple(words), tuple(projects), problem)


def _searched(status: RunStatus) -> str:
    labels = status.labels
    facts = (status.name, status.script, status.state, status.spec.group, labels.note, *labels.tags)
    return " ".join(filter(None, facts)).lower()
