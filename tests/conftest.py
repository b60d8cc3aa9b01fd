import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from logitd.jobs.processes import collect_seldom, keep_freed_memory
from tests.servers import Server
from tests.tables import PEOPLE, as_csv, customers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
threadpool_limits(1)  # as in a runner process, where the sweeps bring their own threads


def pytest_collection_finish():
    """As a runner does after its imports."""
    keep_freed_memory()
    collect_seldom()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server with two workers and no token, which holds the models `people` and `customers`."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        running.train(PEOPLE, "people", target="sex")
        running.train(as_csv(customers()), "customers", target="left")
        yield running
