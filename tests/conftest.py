import gc
import os
import shutil
import subprocess
import tempfile

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from logitd.jobs.processes import collect_seldom, keep_freed_memory
from tests.servers import Server, postgres_binaries
from tests.tables import PEOPLE, as_csv, customers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"  # it samples every 10 ms


def pytest_collection():
    gc.disable()  # imports make no garbage worth looking for


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs all of a file's tests, which share fixtures, and all of the pages'.

    Those share the browsers. They are the longest group, so they come first.
    """

    def group(item):
        return "pages" if item.path.parent.name == "pages" else str(item.path)

    items.sort(key=lambda item: group(item) != "pages")
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))


def pytest_collection_finish():
    """As in a runner. Only now are both BLAS libraries loaded, numpy's and scipy's."""
    threadpool_limits(1)
    keep_freed_memory()
    collect_seldom()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server with two workers and no token, which holds the models `people` and `customers`."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        running.train(PEOPLE, "people", target="sex")
        running.train(as_csv(customers()), "customers", target="left")
        yield running


@pytest.fixture(scope="session")
def postgres():
    """A throwaway cluster that listens only on a socket in its own directory."""
    binaries = postgres_binaries()
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)

        def run(name, *arguments):
            command = [binaries / name, "-D", f"{home}/data", *arguments]
            subprocess.run(command, user=user, cwd=home, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync")
        run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-k {home} -h '' -F")
        try:
            yield {"host": home, "user": "tester", "dbname": "postgres"}
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
