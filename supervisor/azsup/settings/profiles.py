"""Profiles: named files of settings, with a section per trainer."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from azsup.errors import UserError, did_you_mean
from azsup.hardware.machine import Hardware
from azsup.runs.home import config_dir
from azsup.settings.documents import SUFFIXES, read_document
from azsup.settings.model import Settings
from azsup.settings.registry import trainer_names
from azsup.settings.values import normal_keys
from azsup.units import format_bytes

_VERSION = 1
_PACKAGE = Path(__file__).resolve().parents[1]
# In a wheel they are inside the package; in a checkout, at the top.
_SHIPPED = next(p for p in (_PACKAGE / "profiles", _PACKAGE.parents[1] / "profiles") if p.is_dir())
# A "12 GB" card reports a little less.
_MEMORY_SLACK = 0.92


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(_VERSION, ge=1)
    description: str = ""
    extends: str | None = None
    gpu_memory_gb: float | None = Field(None, gt=0)
    sbatch: list[str] = []


@dataclass(frozen=True)
class Profile:
    name: str
    path: Path
    description: str
    gpu_memory_gb: float | None
    sbatch: list[str]
    common: dict[str, Any]
    sections: dict[str, dict[str, Any]]
    parent: "Profile | None"

    def lineage(self) -> list["Profile"]:
        """The profiles that this one extends, and then itself."""
        return [*(self.parent.lineage() if self.parent else []), self]

    def fits(self, hardware: Hardware) -> bool | None:
        if self.gpu_memory_gb is None:
            return True
        total = hardware.gpus[0].total_bytes if hardware.gpus else None
        if total is None:
            return None if hardware.has_gpu else False
        return total >= self.gpu_memory_gb * 2**30 * _MEMORY_SLACK


def is_auto(reference: str | None) -> bool:
    return reference is not None and reference.strip().lower() == "auto"


def user_profiles_dir() -> Path:
    return config_dir() / "profiles"


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).lower()


def _files(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.glob("*"))
    return {_plain(path.stem): path for path in paths if path.suffix.lower() in SUFFIXES}


def profile_files() -> list[Path]:
    """Every profile that has a name. A user's hides a shipped one of the same name."""
    return list((_files(_SHIPPED) | _files(user_profiles_dir())).values())


def load_profile(reference: str, extended_by: tuple[Path, ...] = ()) -> Profile:
    """Read a profile, given its name or its file."""
    path = _locate(reference, extended_by)
    content = normal_keys(read_document(path), str(path))
    header = _read_header(content, path)
    sections, common = _split_sections(content, path)
    parent = load_profile(header.extends, (*extended_by, path)) if header.extends else None
    memory_gb = header.gpu_memory_gb or (parent.gpu_memory_gb if parent else None)
    sbatch = [*(parent.sbatch if parent else []), *header.sbatch]
    return Profile(path.stem, path, header.description, memory_gb, sbatch, common, sections, parent)


def _read_header(content: dict[str, Any], path: Path) -> _Header:
    try:
        header = _Header(**{key: content[key] for key in _Header.model_fields if key in content})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{path}: {first['loc'][0]}: {first['msg'].lower()}") from None
    if header.version > _VERSION:
        raise UserError(f"{path}: version {header.version} needs a newer azsup. Upgrade it")
    return header


def _split_sections(
    content: dict[str, Any], path: Path
) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    trainers, header_keys = trainer_names(), _Header.model_fields
    shared = [*Settings.model_fields, "batch_size"]
    sections, common = {}, {}
    for key, value in content.items():
        if key in trainers and isinstance(value, dict | None):
            sections[key] = value or {}
        elif key in shared:
            common[key] = value
        elif key not in header_keys:
            raise UserError(
                f'{path}: unknown key "{key}".'
                f"{did_you_mean(key, [*trainers, *shared, *header_keys])} "
                f"A trainer's own settings go in its section: {', '.join(trainers)}"
            )
    return sections, common


def _locate(reference: str, extended_by: tuple[Path, ...]) -> Path:
    if "/" in reference or reference.lower().endswith(SUFFIXES):
        base = extended_by[-1].parent if extended_by else Path.cwd()
        candidates = [(base / Path(reference).expanduser()).resolve()]
    else:
        found = (
            _files(folder).get(_plain(reference)) for folder in (user_profiles_dir(), _SHIPPED)
        )
        candidates = [path.resolve() for path in found if path]
    origin = f"{extended_by[-1]}: " if extended_by else ""
    if not candidates:
        hint = did_you_mean(reference, ["auto", *(path.stem for path in profile_files())])
        raise UserError(f'{origin}profile "{reference}" not found.{hint} See: azsup profiles')
    # Skipping those already read lets a user's rtx3060 extend the shipped rtx3060.
    for path in candidates:
        if path not in extended_by:
            return path
    raise UserError(f'{origin}extending "{reference}" goes round in a circle. Remove one "extends"')


def pick_profile(hardware: Hardware) -> tuple[str, str]:
    """The name that `auto` stands for here, and why."""
    if not hardware.has_gpu:
        return "cpu", ": ".join(filter(None, ["no NVIDIA GPU is visible", hardware.gpus_hidden]))
    shipped = [load_profile(str(path)) for path in _files(_SHIPPED).values()]
    sized = sorted((p for p in shipped if p.gpu_memory_gb), key=lambda p: p.gpu_memory_gb or 0)
    gpu = hardware.gpus[0] if hardware.gpus else None
    if gpu is None or gpu.total_bytes is None:
        why = hardware.gpu_problem or "NVML does not report it"
        return sized[0].name, f"the GPU's memory is unknown ({why})"
    fitting = [profile for profile in sized if profile.fits(hardware)] or sized[:1]
    largest = [p for p in fitting if p.gpu_memory_gb == fitting[-1].gpu_memory_gb]
    named = [p for p in largest if p.name in _plain(gpu.name or "")]
    shared = ", shared with the CPU" if gpu.unified_memory else ""
    return (named or largest)[-1].name, f"{gpu.label} has {format_bytes(gpu.total_bytes)}{shared}"
