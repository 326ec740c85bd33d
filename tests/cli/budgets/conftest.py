"""The lowerings that the tests of budgets share, each recorded once."""

import shutil
from contextlib import suppress

import pytest


@pytest.fixture(scope="session")
def files_of(tmp_path_factory, worker_id):
    """Gives the folder with the files of a lowering. The workers of one run share these."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent

    def files_of(name):
        from tests.cli.budgets.lowerings import record

        folder = shared / f"budgets-{name}"
        if not folder.exists():
            own = tmp_path_factory.mktemp(name)
            record(name, own)
            with suppress(OSError):  # Another worker was faster.
                own.rename(folder)
        return folder

    return files_of


@pytest.fixture
def check(run, folder, files_of):
    """Runs `graphscope check`. A file that is named after a lowering is put in the folder first."""
    from tests.cli.budgets.lowerings import LOWERINGS

    def check(line):
        for word in line.split():
            name = word.partition(".")[0]
            if name in LOWERINGS and not (folder / word).exists():
                shutil.copytree(files_of(name), folder, dirs_exist_ok=True)
        return run("check", *line.split())

    return check
