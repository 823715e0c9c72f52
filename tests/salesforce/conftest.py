import pytest


@pytest.fixture
def mode():
    """Most of this layer only translates. The tests of what it stores run in both modes."""
    return "embedded"
