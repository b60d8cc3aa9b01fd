"""What Prometheus is told."""

import shutil

from prometheus_client.parser import text_string_to_metric_families

from logitd.monitoring.metrics import Metric, Sample, ServerMetrics
from logitd.settings import Settings
from tests.servers import Server, eventually
from tests.tables import PEOPLE, PERSON


def parsed(text):
    """Each value by its sample's name, then its labels in the order of their names."""
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_add_up_over_workers_and_recover_when_their_directory_is_removed(tmp_path):
    def every_scrape_has(rows):
        scrapes = (parsed(server.get("/metrics").text) for _ in range(8))
        return all(each.get(("logitd_predictions_total", "m", "1")) == rows for each in scrapes)

    with Server(tmp_path) as server:
        server.train(PEOPLE, "m", target="sex")
        for _ in range(40):
            server.predict("m", PERSON)
        server.post("/models/m/predict", PEOPLE)
        eventually(lambda: every_scrape_has(540), 5)
        shutil.rmtree(server.state_dir / "metrics", ignore_errors=True)
        server.predict("m", PERSON)
        eventually(lambda: every_scrape_has(541), 5)


def test_callers_cannot_add_labels(server):
    for path in ("/zebra", "/models/zebra/predict", "/models/people/versions/zebra/predict"):
        server.post(path, json={"features": PERSON})
    route = "/models/{name}/versions/{ref}/predict"
    text = eventually(lambda: route in (text := server.get("/metrics").text) and text)
    assert "zebra" not in text


def test_counters_and_times_are_summed_and_gauges_are_shown_as_read(tmp_path):
    first, second = (ServerMetrics(Settings(state_dir=tmp_path)) for _ in range(2))
    lost, level = Metric("lost", "Lost.", ("model",)), Metric("level", "Level.", ("input",))
    for worker, seconds in ((first, 0.001), (second, 100)):
        worker.count(lost, ("m",), 2)
        worker.count_request("/a", "GET", 200, seconds)
    first.count_request("/a", "GET", 404, 0.002)
    second.flush()
    shown = parsed(first.exposition(3, [Sample(level, ('a"\nb',), 0.5)]).decode())
    assert shown.items() >= {
        (("lost_total", "m"), 4),
        (("level", 'a"\nb'), 0.5),
        (("logitd_active_jobs",), 3),
        (("logitd_requests_total", "GET", "/a", "200"), 2),
        (("logitd_request_seconds_bucket", "0.0005", "/a"), 0),
        (("logitd_request_seconds_bucket", "0.001", "/a"), 1),
        (("logitd_request_seconds_bucket", "60.0", "/a"), 2),
        (("logitd_request_seconds_count", "/a"), 3),
        (("logitd_request_seconds_sum", "/a"), 0.001 + 0.002 + 100),
    }


def test_a_counter_has_a_bounded_number_of_series(tmp_path):
    metrics = ServerMetrics(Settings(state_dir=tmp_path))
    for version in [*range(1005), 0]:
        metrics.count_predictions("m", version, 1)
    shown = parsed(metrics.exposition(0).decode())
    assert shown["logitd_predictions_total", "(other)", "(other)"] == 5
    assert shown["logitd_predictions_total", "m", "0"] == 2
