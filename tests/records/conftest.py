import pytest

from tests.records.calls import Recorded


@pytest.fixture
def model(server):
    return Recorded(server)
