import errno
import os

import pytest
from safetensors import SafetensorError

from azsup.trainer import TrainerError
from azsup_trainers.common.failures import saving_in


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        OSError(errno.EDQUOT, os.strerror(errno.EDQUOT)),
        SafetensorError("Error while serializing: I/O error: No space left (os error 28)"),
    ],
)
def test_a_full_disk_is_named_whoever_finds_it(tmp_path, error):
    with pytest.raises(TrainerError) as caught, saving_in(tmp_path, "Free some"):
        raise error
    assert (caught.value.kind, caught.value.fix) == ("disk_full", "Free some")


def test_another_error_is_not_taken_for_a_full_disk(tmp_path):
    with pytest.raises(FileNotFoundError), saving_in(tmp_path):
        (tmp_path / "missing" / "file").touch()
