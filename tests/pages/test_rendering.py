"""Every kind of version has its pages."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.pages.using import DESCRIBED
from tests.servers import new_name, ok
from tests.tables import PEOPLE, as_csv, customers, real


def wide():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(900, 300)).round(2)).add_prefix("a_long_name_" * 4)
    return as_csv(frame.assign(y=frame.iloc[:, 0] + random.logistic(size=900) > 0))


KINDS = {
    "gaps": lambda: (as_csv(customers()), {"target": "left", "baselines": "true"}),
    "lasso": lambda: (PEOPLE, {"target": "sex", "penalty": "l1", "strength": 10}),
    "tiny": lambda: (b"hours,y\n1,0\n2,0\n3,1\n", {"target": "y"}),
    "300 terms": lambda: (wide(), {"target": "y", "penalty": "l2", "strength": 0.1}),
    "pairs": lambda: (real("titanic_train.csv"), {"target": "Survived", "form": "pairs"}),
    "products": lambda: (
        as_csv(customers()),
        {"target": "left", "interactions": "plan:paper,plan:spend"},
    ),
    "telco": lambda: (real("telco_churn.csv"), {"target": "Churn"}),
}


@pytest.mark.parametrize("kind", [*KINDS, "imported"])
def test_every_page_fits_a_phone_and_draws_its_charts(page, server, kind):
    name = new_name()
    server.train(PEOPLE, name, target="sex")
    if kind == "imported":
        ok(server.post(f"/models/{name}/import", json=DESCRIBED), 201)
    else:
        table, options = KINDS[kind]()
        server.train(table, name, **options)
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/2", "/2/try", "/2/score", "/2/monitoring", "", "/2/promote"):
        assert page.goto(f"{server.url}/ui/models/{name}/versions{path}").status == 200
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        expect(page.locator("main")).not_to_contain_text("NaN")
        for canvas in page.locator("canvas").all():
            assert canvas.get_attribute("aria-label")
            assert canvas.evaluate("canvas => Chart.getChart(canvas).data.datasets.length")
    assert page.goto(server.url).status == 200
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/", 200),
        ("/ui", 200),
        ("/ui/nowhere", 404),
        ("/ui/models/absent", 404),
        ("/ui/models/<b>", 422),
        ("/ui/models/people/versions/9/try", 404),
        ("/ui/models/people/versions?a=x", 404),
        ("/ui/models/people/versions?page=x&history=-4", 200),
        ("/ui/models/people/aliases/absent/rollback", 404),
    ],
)
def test_every_answer_is_a_page_under_the_strict_policy(server, path, status):
    answer = server.get(path)
    assert (answer.status_code, answer.headers["Content-Type"][:9]) == (status, "text/html")
    policy = answer.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_the_pages_of_a_version_with_very_many_levels_stay_small(server):
    random, rows = np.random.default_rng(0), 40_000
    frame = pd.DataFrame({"site": np.arange(rows) % 20_000, "y": random.integers(0, 2, rows)})
    options = {"categorical": "site", "min_level_rows": 0, "penalty": "l2", "strength": 0.001}
    version = server.train(as_csv(frame), target="y", **options)
    assert len(version["features"][0]["levels"]) == 20_000
    for path in ("", "/try", "/score", "/monitoring", "/versions"):
        answer = server.get(f"/ui/models/{version['model']}{path}")
        assert (answer.status_code, len(answer.content) < 100_000) == (200, True)
