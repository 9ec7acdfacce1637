import re
import sqlite3
from contextlib import closing

from oloproof.workspace.auth import SESSION_COOKIE
from oloproof.workspace.pages.layout import link
from support.review import cases, field


def test_a_session_ends_with_its_token_its_time_or_a_sign_out(team, data):
    tokens = [team.workspace.issue("pusher", team.name) for _ in range(3)]
    revoked, left, old = (team.visitor(token=one["token"]).client for one in tokens)
    assert [client.get("/").status_code for client in (revoked, left, old)] == [200] * 3
    cookie = left.cookies[SESSION_COOKIE]
    stored = b"".join(path.read_bytes() for path in data.glob("workspace.sqlite*"))
    assert cookie.encode() not in stored

    team.workspace.client.delete(f"/v1/tokens/{tokens[0]['id']}").raise_for_status()
    left.post("/sign-out")
    left.cookies[SESSION_COOKIE] = cookie
    with closing(sqlite3.connect(data / "workspace.sqlite")) as db, db:
        aged = "UPDATE sessions SET expires_at = expires_at - 12 * 3600 WHERE token_id = ?"
        db.execute(aged, [tokens[2]["id"]])
    for client in (revoked, left, old):
        page = client.get(link(team.name, "queue"))
        assert page.status_code == 401
        assert field(page, 'name="then" type="hidden" value="(.*?)"') == link(team.name, "queue")


def test_signing_in_sets_a_guarded_cookie_and_stays_on_the_site(team):
    client, token = team.browser_like(), team.workspace.issue("reviewer")["token"]
    wrong = client.post("/sign-in", data={"token": token + "x"})
    assert (wrong.status_code, token in wrong.text, len(client.cookies)) == (401, False, 0)
    elsewhere = (
        "//other.test",
        "/\\other.test",
        "/\t/other.test",
        "https://other.test",
        "/\r\nA:b",
    )
    for then in ("/projects/a%2Fb?x=1", *elsewhere):
        answer = client.post("/sign-in", data={"token": f" {token}\n", "then": then})
        assert answer.headers["Location"] == ("/" if then in elsewhere else then)
    assert re.search("HttpOnly.*SameSite=Lax$", answer.headers["Set-Cookie"])
    by_proxy = {"Origin": team.workspace.url.replace("http", "https")}
    answer = client.post("/sign-in", data={"token": token}, headers=by_proxy)
    assert "; Secure" in answer.headers["Set-Cookie"]

    form = {"Content-Type": "application/x-www-form-urlencoded"}
    bodies = (b"\xff", b"&a=b" * 100, b"", b"a" * 3_000_000)
    answers = [client.post("/sign-in", content=body, headers=form) for body in bodies]
    assert [one.status_code for one in answers] == [400, 400, 422, 413]


def test_no_form_is_taken_from_another_site(team):
    team.suite(cases(2))
    team.hold_policy()
    first, second = team.push(), team.push()
    sample, token = team.draw(first, 2), team.workspace.issue("admin")["token"]
    admin, reviewer = team.visitor(token=token).client, team.visitor().client
    forms = [
        (admin, link(team.name, "queue"), {"run_id": second, "criterion": "good", "size": 1}),
        (admin, link(team.name, "collector"), {"address": "https://other.test"}),
        (reviewer, link(team.name, "queue", sample), {"slot": 0, "verdict": "pass"}),
        (reviewer, link(team.name, "queue", sample, "again"), {}),
        (reviewer, "/sign-out", {}),
        (reviewer, "/sign-in", {"token": token}),
    ]
    for client, path, form in forms:
        for origin in ("https://other.test", "http://127.0.0.1:9", "null", None):
            request = client.build_request("POST", path, data=form)
            del request.headers["Origin"]
            request.headers.update({"Origin": origin} if origin else {})
            assert client.send(request).status_code == 403, (path, origin)
        assert client.post(path, data=form).status_code == 303
