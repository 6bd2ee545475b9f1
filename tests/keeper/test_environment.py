import pytest

from azsup.keeper.process.environment import is_recorded


@pytest.mark.parametrize(
    ("name", "value", "recorded"),
    [
        ("CONDA_PREFIX", "/opt/conda", True),
        ("CUDA_VISIBLE_DEVICES", "1", True),
        ("CONDA_TOKEN", "abc", False),
        ("CONDA_CHANNELS", "https://me:pw@example.org/x", False),
        ("HF_TOKEN", "abc", False),
    ],
)
def test_only_variables_that_locate_software_keep_their_values(name, value, recorded):
    assert is_recorded(name, value) == recorded
