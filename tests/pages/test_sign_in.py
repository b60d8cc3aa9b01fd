import time

import pytest
import requests

from logitd.web.access import SESSION_SECONDS, Sessions
from logitd.web.calls import Call
from tests.servers import refused
from tests.tables import PERSON


def sign_in(server, headers=None, **form):
    url, form = f"{server.url}/ui/sign-in", {"token": server.token} | form
    return requests.post(url, form, headers=headers, allow_redirects=False)


def with_cookie(cookie):
    return Call("GET", {b"cookie": cookie.encode()}, b"", None)


def test_the_cookie_is_hidden_from_scripts_and_does_not_hold_the_token(locked):
    cookie = sign_in(locked).headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=Lax" in cookie
    assert "Secure" not in cookie
    assert "full" not in cookie


def test_the_cookie_is_secure_behind_https(locked):
    assert "Secure" in sign_in(locked, {"X-Forwarded-Proto": "https"}).headers["Set-Cookie"]


def test_every_worker_accepts_the_cookie(locked):
    cookies, url = sign_in(locked).cookies, f"{locked.url}/models/people/predict"
    for _ in range(10):
        assert requests.post(url, json={"features": PERSON}, cookies=cookies).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [{"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}],
)
def test_another_site_can_neither_use_the_cookie_nor_sign_in(locked, headers):
    cookies = sign_in(locked).cookies
    answer = requests.delete(f"{locked.url}/models/people", headers=headers, cookies=cookies)
    refused(answer, 403, "cross_site")
    assert sign_in(locked, headers).status_code == 403


@pytest.mark.parametrize(("token", "status"), [("wrong", 401), ("", 401), ("lesser", 403)])
def test_only_the_full_token_signs_in(locked, token, status):
    answer = sign_in(locked, token=token)
    assert answer.status_code == status
    assert 'role="alert"' in answer.text
    assert not answer.cookies


@pytest.mark.parametrize("place", ["//x.invalid", "/\\x.invalid", "/\t/x.invalid", "http:x", "/\n"])
def test_signing_in_never_leads_off_the_server(locked, place):
    assert sign_in(locked, next=place).headers["Location"] == "/"


@pytest.mark.parametrize(
    ("source", "way_back"),
    [
        ("{}/ui/models/people/monitoring?hours=1", "/ui/models/people/monitoring?hours=1"),
        ("http://x.invalid/ui/models/people", "/"),
        ("http://[", "/"),
        ("", "/"),
    ],
)
def test_signing_in_after_a_refused_form_leads_to_the_forms_page(locked, source, way_back):
    url = f"{locked.url}/ui/models/people/recording/start"
    answer = requests.post(url, headers={"Referer": source.format(locked.url)})
    assert "nothing was changed" in answer.text
    assert f'name="next" value="{way_back}"' in answer.text


def test_the_sign_in_form_takes_no_large_body(locked):
    refused(sign_in(locked, token="x" * 40_000), 413, "too_large")


def test_a_session_holds_only_for_its_token_and_its_time(monkeypatch):
    sessions = Sessions(b"one")
    cookie = f"a=b; {sessions.cookie}={sessions.issue()}; c=d"
    assert Sessions(b"one").has(with_cookie(cookie))
    assert not sessions.has(with_cookie(f"{sessions.cookie}={Sessions(b'two').issue()}"))
    assert not sessions.has(with_cookie(f"{sessions.cookie}=9{sessions.issue()}"))
    later = time.time() + SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert not sessions.has(with_cookie(cookie))


def test_every_page_but_the_sign_in_form_needs_the_full_token(locked):
    paths = ["/", "/ui/nowhere", "/ui/models/people", "/ui/models/people/versions/1/try"]
    paths += ["/ui/models/people/versions", "/ui/models/people/versions/1/promote"]
    paths += ["/ui/models/people/score", "/ui/models/people/monitoring"]
    for path in paths:
        answer = requests.get(locked.url + path)
        assert answer.status_code == 401
        assert f'name="next" value="{path}"' in answer.text
        assert locked.get(path, headers={"Authorization": "Bearer lesser"}).status_code == 403
    for path in [
        "/ui/uploads",
        "/ui/uploads/x/train",
        "/ui/models/people/recording/stop",
        "/ui/models/people/compare",
        "/ui/models/people/versions/1/score",
        "/ui/models/people/aliases/live/rollback",
    ]:
        assert requests.post(locked.url + path).status_code == 401
    for path in ["/ui/sign-in", "/ui/static/base.css"]:
        assert requests.get(locked.url + path).status_code == 200
