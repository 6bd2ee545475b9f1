"""From the settings to vocabularies and an encoded corpus, through the cache."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import azsup
from azsup.trainer import Job, TrainerError, UserError, cache_dir
from azsup_trainers.common.failures import saving_in
from azsup_trainers.common.user_files import opened
from azsup_trainers.transformer.data.corpus import Corpus
from azsup_trainers.transformer.data.encoding import DEADLINE_S, REPORT, Pairs, encode_data
from azsup_trainers.transformer.data.generated import GeneratedPairs
from azsup_trainers.transformer.data.pairs import Skips
from azsup_trainers.transformer.data.vocabulary import FILE_NAMES, Vocabularies, Vocabulary
from azsup_trainers.transformer.settings import TransformerSettings

_CACHE = "transformer-v1"
_HASHED_BYTES = 1 << 23


@dataclass(frozen=True)
class Data:
    vocabularies: Vocabularies
    train: Corpus
    valid: Corpus
    valid_text: list[tuple[str, str]]
    written: list[int]
    """The pieces that occur in the targets."""
    notes: list[str]
    train_digest: str

    @classmethod
    def load(cls, folder: Path, train_digest: str) -> "Data | None":
        """None unless the folder is whole: anything may have been cleaning the cache."""
        try:
            report = json.loads((folder / REPORT).read_bytes())
            return cls(
                Vocabularies(*(Vocabulary((folder / name).read_bytes()) for name in FILE_NAMES)),
                Corpus(folder / "train"),
                Corpus(folder / "valid"),
                [(source, target) for source, target in report["valid_text"]],
                report["written"],
                report["notes"],
                train_digest,
            )
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, RuntimeError):
            return None


def prepare(job: Job[TransformerSettings], fixed: Vocabularies | None) -> Data:
    """`fixed` are the vocabularies to use; without them, new ones are trained."""
    settings = job.settings
    train: Pairs = settings.pair_files("train") or GeneratedPairs()
    valid = settings.pair_files("valid")
    with azsup.phase("prepare: read", unit="MB", deadline_s=DEADLINE_S) as phase:
        train_digest = _digest(train, job, phase)
        facts = [train_digest, valid and _digest(valid, job, phase), settings.max_length]

    folder = _folder(*facts, settings.vocabulary_size, settings.shared_vocabulary)
    data = Data.load(folder, train_digest)
    if fixed is not None and (data is None or data.vocabularies.files() != fixed.files()):
        folder = _folder(*facts, *(hashlib.sha256(each.model).hexdigest() for each in fixed))
        data = Data.load(folder, train_digest)
    if data is None:
        _publish(folder, lambda partial: encode_data(partial, job, train, valid, fixed))
        data = Data.load(folder, train_digest)
    if data is None:
        raise TrainerError("exception", f"{folder} was removed while it was being made", retry=True)
    for note in data.notes:
        job.note(note.format(train=train, valid=valid))
    return data


def _digest(pairs: Pairs, job: Job[TransformerSettings], phase: azsup.Phase) -> str:
    """Of the content, so that a moved file is still known and an edited one never is."""
    if isinstance(pairs, GeneratedPairs):
        return hashlib.sha256(json.dumps(list(pairs.read(Skips()))).encode()).hexdigest()
    digests = [pairs.fields]
    for path in pairs.paths:
        digest = hashlib.sha256()
        with opened(path) as file:
            while chunk := file.read(_HASHED_BYTES):
                digest.update(chunk)
                phase.advance(len(chunk) / 1e6)
                job.safe_point()
        digests.append(digest.hexdigest())
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


def _folder(*facts: object) -> Path:
    return cache_dir() / _CACHE / hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


def _publish(folder: Path, fill: Callable[[Path], None]) -> None:
    """Fill a folder of the cache under another name, so that it appears whole or not at all."""
    elsewhere = "Set XDG_CACHE_HOME to another folder"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix="partial-", dir=folder.parent))
    except OSError as error:
        raise UserError(f"cannot write to {folder.parent}: {error.strerror}. {elsewhere}") from None
    try:
        with saving_in(folder.parent, elsewhere):
            fill(partial)
            # Another run may have made the same meanwhile, and be reading it.
            if Data.load(folder, "") is None:
                shutil.rmtree(folder, ignore_errors=True)
                os.rename(partial, folder)
    except OSError as error:
        if error.errno != errno.ENOTEMPTY:
            raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
