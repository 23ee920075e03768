import base64

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from http_client import ask

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.net.http_server import serve_app

TOKEN = "s3cret:of-16-chars"


@pytest.fixture
def changes():
    return []


@pytest.fixture
def app(changes):
    app = FastAPI()
    app.get("/")(lambda: HTMLResponse('<form method="post" action="/change"><button>Change</button></form>'))
    app.post("/change")(lambda: changes.append("changed") or "done")
    return app


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def test_beyond_loopback_a_token_is_needed(app):
    with pytest.raises(SightcheckError, match="SIGHTCHECK_TOKEN"), serve_app(app, "0.0.0.0", 0, None):
        pass


@pytest.mark.parametrize("token", ["", "short", "sixteen with spaces", "sechzehn-zeichen-ü", f"{TOKEN}\n"])
def test_a_token_that_is_weak_or_cannot_be_sent_is_refused(app, token):
    with pytest.raises(SightcheckError, match="16 or more"), serve_app(app, "127.0.0.1", 0, token):
        pass


def test_only_the_token_opens_the_server_under_any_name(app):
    right = [f"Bearer {TOKEN}", f"bearer {TOKEN}", basic(f"anyone:{TOKEN}"), basic(f":{TOKEN}")]
    wrong = ["", "Bearer", TOKEN, f"Bearer {TOKEN}x", "Bearer ü", "Basic ü", "Basic a", basic(f"{TOKEN}:")]
    with serve_app(app, "127.0.0.1", 0, TOKEN) as port:
        codes = [ask(port, "/", headers={"Authorization": one, "Host": "fleet.test"}).status for one in right + wrong]
        assert ask(port, "/livez/../").status == 401
    assert codes == [200] * len(right) + [401] * len(wrong)


def test_without_fetch_metadata_the_origin_decides(app, changes):
    with serve_app(app, "127.0.0.1", 0, None) as port:
        for origin in ["null", "http://page.test", f"http://127.0.0.1:{port + 1}"]:
            assert ask(port, "/change", "", {"Origin": origin}, "POST").status == 403
        assert changes == []
        assert ask(port, "/change", "", {"Origin": f"http://127.0.0.1:{port}"}, "POST").status == 200


@pytest.mark.parametrize("token", [None, TOKEN])
def test_in_a_browser_only_our_own_page_changes_anything(app, changes, browser, token):
    login = {"username": "operator", "password": TOKEN}
    with serve_app(app, "127.0.0.1", 0, token) as port, browser.new_context(http_credentials=login) as context:
        ours, page = f"http://127.0.0.1:{port}", context.new_page()
        page.goto(ours)
        with page.expect_response("**/change"):
            page.click("button")
        assert changes == ["changed"]

        other = f'<iframe src="{ours}"></iframe><form method="post" action="{ours}/change"><button>Win</button></form>'
        page = context.new_page()
        page.set_content(other)
        assert page.frames[1].locator("form").count() == 0
        with page.expect_response("**/change") as response:
            page.click("button")
        assert (response.value.status, changes) == (403, ["changed"])
