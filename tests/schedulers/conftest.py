import pytest

from tests.schedulers.cluster import cancel_all_jobs


@pytest.fixture
def empty_cluster():
    yield
    cancel_all_jobs()
