import pytest

pytest.register_assert_rewrite("rig")

from rig import Rig  # noqa: E402


@pytest.fixture
def rig(tmp_path_factory):
    # pytest's own folder is named after the test, and that name would then show in the messages that tests search.
    return Rig(tmp_path_factory.mktemp("rig"))
