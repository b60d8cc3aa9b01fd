"""Training on files under the data root: streamed on this machine, or on a Dask cluster."""

import contextlib
import subprocess
import sys

import pytest

from logitd.errors import Problem
from tests.in_process import coefficients_of, train
from tests.servers import Server, eventually, free_port, ok, refused
from tests.tables import as_csv, customers, estimates

FRAME = customers(90_000).sort_values("left")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "root"
    (root / "parts").mkdir(parents=True)
    for number in range(6):
        piece = FRAME[number * 15_000 :][:15_000]
        piece.to_parquet(root / f"parts/{number}.parquet", index=False)
        (root / f"parts/{number}.csv").write_bytes(as_csv(piece[piece.columns[:: (-1) ** number]]))
    (root / "other.csv").write_text("a,left\n1,yes\n")
    (root.parent / "secret.csv").write_bytes(as_csv(FRAME[::100]))
    (root / "link.csv").symlink_to(root.parent / "secret.csv")
    (root / "up").symlink_to(root.parent)
    return root


@pytest.fixture(scope="module")
def expected():
    return train(FRAME, target="left")


@pytest.mark.parametrize(
    "source", ["parts/*.parquet", "parts/*.csv", "**/[0-2].csv,parts/[3-5].parquet"]
)
def test_files_streamed_from_disk_give_the_model_of_the_whole_table(root, expected, source):
    settings = {"data_root": str(root), "training_memory_bytes": 1}
    version = train(b"", settings, target="left", source=source)
    assert coefficients_of(version) == pytest.approx(coefficients_of(expected), rel=1e-8)


@pytest.mark.parametrize(
    ("source", "code"),
    [
        *[
            (x, "outside_data_root")
            for x in ("../secret.csv", "link.csv", "up/secret.csv", "l*.csv")
        ],
        *[(x, "outside_data_root") for x in ("{root}/other.csv", "file://{root}/other.csv")],
        ("absent/*.csv", "source_not_found"),
        ("parts/0.csv,other.csv", "columns_differ"),
    ],
)
def test_a_source_outside_the_root_or_unlike_the_others_is_refused(root, source, code):
    with pytest.raises(Problem) as refusal:
        train(b"", {"data_root": str(root)}, target="left", source=source.format(root=root))
    assert refusal.value.code == code


@contextlib.contextmanager
def dask(home, *arguments):
    with (home / "dask.log").open("ab") as log:
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        process = subprocess.Popen(
            [*command, "--dashboard-address", "127.0.0.1:0"], stdout=log, stderr=log
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def test_a_cluster_gives_the_same_model_even_if_a_worker_is_killed(root, expected, tmp_path):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
    options = {"target": "left", "source": "parts/*.parquet"}
    with (
        dask(tmp_path, "scheduler", "--port", str(port)) as scheduler,
        dask(tmp_path, *worker) as doomed,
        dask(tmp_path, *worker),
        Server(tmp_path, workers=1, data_root=root, dask_address=address) as server,
    ):
        eventually(lambda: (tmp_path / "dask.log").read_text().count("Registered to") == 2, 60)
        whole = server.train(b"", "m", **options, baselines="true")
        assert list(estimates(whole).values()) == pytest.approx(coefficients_of(expected), rel=1e-6)

        slow = options | {"solver": "gradient_descent"}
        job = server.try_train(b"", "m", {"Prefer": "respond-async"}, **slow).headers["Location"]
        eventually(lambda: ok(server.get(job))["stage"] == "fitting", 60)
        doomed.kill()
        eventually(lambda: ok(server.get(job))["finished_at"], 60)
        assert estimates(ok(server.get("/models/m/versions/2"))) == pytest.approx(
            estimates(whole), rel=1e-6
        )

        refused(server.try_train(b"", **options | {"target": "lft"}), 422, "missing_column")
        scheduler.kill()
        assert "scheduler" in refused(server.try_train(b"", **options), 503, "cluster_unavailable")
