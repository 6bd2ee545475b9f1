"""`params.json`: the parameters that a script has shown, by source. Secrets are already masked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.records import RecordError, decode
from azsup.runs.secrets import mask_values
from azsup.runs.spec import FORMAT_VERSION

PRINTED = "printed"
# A name's value comes from the last that has it. The parsers know what the user's flags came to.
_BELOW_FLAGS, _ABOVE_FLAGS = (PRINTED, "logger"), ("argparse", "hydra")
_FILE = "params.json"
_MOST = 1000  # From each source.


@dataclass
class ReportedParams:
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    version: int = FORMAT_VERSION

    def add(self, source: str, values: Mapping[str, Any]) -> bool:
        """Returns whether that changed anything."""
        before = self.sources.get(source, {})
        self.sources[source] = dict(islice((before | mask_values(values)).items(), _MOST))
        return self.sources[source] != before

    def around(self, flags: Mapping[str, Any]) -> dict[str, Any]:
        """All of them, with those that were read from the command's words."""
        if any(self.sources.get(source) for source in _ABOVE_FLAGS):
            # `-b 32` and `--no-amp` are known by the names that the parser gave them.
            flags = {k: v for k, v in flags.items() if len(k) > 1 and not k.startswith("no_")}
        layers = [
            *(self.sources.get(source, {}) for source in _BELOW_FLAGS),
            flags,
            *(self.sources.get(source, {}) for source in _ABOVE_FLAGS),
        ]
        return {name: value for layer in layers for name, value in layer.items()}


def read_params(folder: RunFolder) -> ReportedParams:
    try:
        return decode(ReportedParams, files.read(folder.path / _FILE) or {})
    except RecordError:
        return ReportedParams()


def write_params(folder: RunFolder, params: ReportedParams) -> None:
    files.replace(folder.path / _FILE, params)
