"""Behind a proxy that takes a prefix off the path, what the API says of its own URLs has it."""

import re
from urllib.parse import urljoin

import pytest

from logitd import Client
from tests.proxy import TOKEN, Site
from tests.servers import ok
from tests.tables import PEOPLE, PERSON, ROOT


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), tls=True) as running:
        yield running


def test_locations_and_the_reference_have_the_prefix(site):
    front = site.front
    trained = front.try_train(PEOPLE, "m", target="sex")
    assert trained.headers["Location"] == "/scoring/models/m/versions/1"
    job = front.try_train(PEOPLE, "m", {"Prefer": "respond-async"}, target="sex")
    assert job.headers["Location"] == f"/scoring/jobs/{job.json()['id']}"
    assert ok(front.get("/openapi.json"))["servers"] == [{"url": "/scoring"}]
    links = re.findall(r'(?:href|src)="(.*?)"', front.get("/docs").text)
    assert {urljoin("/scoring/docs", link).split("/")[1] for link in links} == {"scoring"}


def test_the_client_works_under_the_prefix(site, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(site.certificate))
    with Client(site.front.url, token=TOKEN) as client:
        client.train("c", ROOT / "examples/people.csv", target="sex")
        assert client.predict("c", PERSON)["label"] == 1


@pytest.mark.parametrize("prefix", ["//example.com", "https://example.com", "/a/..", '/a"b', "/"])
def test_a_prefix_that_is_no_plain_path_is_ignored(site, prefix):
    trained = site.replicas[0].try_train(PEOPLE, None, {"X-Forwarded-Prefix": prefix}, target="sex")
    assert trained.headers["Location"].startswith("/models/")
