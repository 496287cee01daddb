import pytest

from augury_core import Auggie
from tests.support.mock_model import MockModel


@pytest.fixture
def mock():
    with MockModel() as server:
        yield server


@pytest.fixture
def agent(mock):
    with Auggie(**mock.options()) as made:
        yield made
