"""The example alert rules, under Prometheus's own tool, on what a real server exposes."""

import re
import subprocess

import yaml
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from logitd.cli import main
from tests.in_process import train
from tests.records.calls import Recorded
from tests.records.history import history
from tests.servers import Server, eventually, program
from tests.tables import ROOT, customers

RULES = ROOT / "deploy/alerts.yml"


def promtool(*arguments, **more):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **more)
    assert not done.returncode, done.stdout + done.stderr


def check(server, name):
    return CliRunner().invoke(main, ["performance", name, "--check", "--url", server.url]).exit_code


def series(text):
    return {
        f"{sample.name}{{{','.join(f'{k}={v!r}' for k, v in sample.labels.items())}}}": sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_each_rule_fires_on_its_incident_and_not_before(tmp_path):
    with Server(tmp_path, 1) as server:
        model = Recorded(server)
        model.live_through(customers(300, seed=1), "good")
        healthy = eventually(lambda: "_degraded" in (text := server.get("/metrics").text) and text)
        frame = customers(3000, seed=2)
        model.live_through(frame.assign(months=200 - frame.months * 2, left="yes"), "bad")
        (model.folder / "lost").write_text("7")
        (server.registry / "broken").mkdir()
        (server.registry / "broken/refs.json").write_text("{}")
        for _ in range(20):
            assert server.try_predict("broken", {}).status_code == 503
        with history(train(customers(), target="left"), server, days=1000) as life:
            life.live([customers(200, seed=1)], days=7)
            for seed in (2, 3):
                life.predict(customers(200, seed))
                life.wait(7)
        assert [check(server, name) for name in (model.name, "m")] == [5, 6]
        alarms = re.compile(r"^logitd_(?:degraded|outcomes_stale).* 1\.0$", re.MULTILINE)
        ill = eventually(
            lambda: len(alarms.findall(text := server.get("/metrics").text)) == 2 and text
        )

    before, after = series(healthy), series(ill)
    inputs = []
    for name, value in after.items():
        start = before.get(name, 0)
        step = value - start if "_total" in name else 0
        inputs.append({"series": name, "values": f"{start}x30 {value}+{step}x30"})
    names = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]
    firing = 'group by (alertname) (ALERTS{alertstate="firing"})'
    expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names]
    checks = [
        {"expr": firing, "eval_time": "29m", "exp_samples": []},
        {"expr": firing, "eval_time": "43m", "exp_samples": expected},
    ]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": [case]}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", tmp_path / "test.yml")
    documented = "".join(
        (ROOT / f"docs/{page}.md").read_text() for page in ("monitoring", "operating")
    )
    gauges = re.findall(r"^# TYPE (\w+) gauge", ill, re.MULTILINE)
    assert [name for name in gauges if f"`{name}`" not in documented] == []
