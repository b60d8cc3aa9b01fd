"""The pages through a real nginx, with TLS and a path prefix, in front of two replicas."""

from tests.proxy import TOKEN, Site
from tests.servers import ok
from tests.tables import PEOPLE, PERSON, ROOT


def test_signing_in_training_promoting_and_rolling_back(browser, tmp_path):
    with Site(tmp_path, tls=True) as site, browser.new_context(ignore_https_errors=True) as context:
        root, page, asked = site.front.url, context.new_page(), []
        page.on("request", lambda request: asked.append(request.url))

        def press(name):
            with page.expect_navigation():
                page.get_by_role("button", name=name, exact=True).click()
            links = page.eval_on_selector_all(
                "a[href], form", "all => all.map(x => x.href ?? x.action)"
            )
            assert [link for link in links if not link.startswith(f"{root}/")] == []

        def served():
            return {replica.predict("people", PERSON)["version"] for replica in site.replicas}

        page.goto(f"{root}/")
        page.get_by_label("Token").fill(TOKEN)
        press("Sign in")
        assert page.url == f"{root}/"
        assert [cookie["secure"] for cookie in context.cookies()] == [True]

        page.set_input_files("input[name=file]", ROOT / "examples/people.csv")
        page.select_option("select[name=target]", "sex")
        with page.expect_navigation(url=f"{root}/ui/models/people/versions/1"):
            page.click("button[name=start]")
        page.goto(f"{root}/ui/models/people/try")
        assert f"curl {root}/models/people/" in page.text_content("main")

        page.goto(f"{root}/ui/models/people/score")
        page.set_input_files("input[name=file]", ROOT / "examples/people.csv")
        page.click("button.primary")
        page.get_by_text("Scored 500 of 500 rows").wait_for()
        page.goto(f"{root}/ui/models/people/monitoring")
        press("Start recording")

        ok(site.front.put("/models/people/aliases/live", json={"version": 1}))
        site.front.train(PEOPLE, "people", target="sex")
        page.goto(f"{root}/ui/models/people/versions/2/promote")
        press("Promote")
        assert (page.url, served()) == (f"{root}/ui/models/people/versions", {2})
        page.goto(f"{root}/ui/models/people/aliases/live/rollback")
        press("Roll back")
        assert (page.url, served()) == (f"{root}/ui/models/people/versions", {1})

        press("Sign out")
        assert (page.url, context.cookies()) == (f"{root}/ui/sign-in", [])
        assert [url for url in asked if not url.startswith(f"{root}/")] == []
