import shutil

import pytest

from tests.deploy.commands import ROOT, run


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A copy of the project as git sees it, with changes that are not committed yet."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder
