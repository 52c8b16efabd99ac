from pathlib import Path

import pytest


@pytest.fixture
def fixtures():
    """The directory of small invented files, each an example of one kind of input."""
    return Path(__file__).with_name("fixtures")
