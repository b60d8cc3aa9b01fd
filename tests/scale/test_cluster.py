"""Shards on a Dask cluster that runs in this process."""

import time

import pytest
from distributed import LocalCluster

from logitd.errors import Unavailable
from logitd.training import cluster


@pytest.fixture
def dask(monkeypatch):
    monkeypatch.setattr(cluster, "_SILENCE_SECONDS", 2)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as running:
        yield running


def test_shards_outlast_a_map_and_a_long_task_is_no_lost_worker(dask):
    with cluster.connect(dask.scheduler_address) as client:
        shards = cluster.ClusterShards.of(client, [-1, -2, 3])
        client.submit(time.sleep, 4).result()
        assert (shards.map(abs).sum(int), shards.sum(int)) == (6, 0)


def test_work_fails_with_the_cause_when_every_worker_is_lost(dask):
    def fit():
        with cluster.connect(dask.scheduler_address) as client:
            shards = cluster.ClusterShards.of(client, [1, 2, 3])
            dask.scale(0)
            while True:
                shards.sum(int)

    with pytest.raises(Unavailable, match="lost all its workers"):
        fit()
