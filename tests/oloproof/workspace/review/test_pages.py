import re
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from oloproof.workspace.auth import SESSION_COOKIE
from oloproof.workspace.pages.history import chart
from oloproof.workspace.pages.layout import link
from oloproof_gatekeeper.policy import IntervalThresholdRule, ReleasePolicy
from oloproof_gatekeeper.results import Interval, MetricResult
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


def test_a_baseline_that_the_viewer_chose_is_not_called_the_pushers(team):
    team.suite(cases(5))
    team.hold_policy()
    page = team.visitor("pusher").get("compare", baseline=team.push(), candidate=team.push())
    assert "the baseline that you chose" in page.text
    assert "The pusher chose" not in page.text
    assert ') <span class="quiet">pushed' in page.text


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


def test_runs_are_paged_and_bad_links_are_explained(team, data):
    team.suite(cases(2))
    team.hold_policy()
    run_id, visitor = team.push(), team.visitor("pusher")
    with closing(sqlite3.connect(data / "workspace.sqlite")) as db, db:
        copy = """INSERT INTO runs (number, id, project, epoch, receipt, summary)
            SELECT n, 'copy-' || n, project, epoch, receipt, json_set(summary, '$.number', n)
            FROM runs, (SELECT max(number) + 1 AS n FROM runs) WHERE id = ?"""
        db.executemany(copy, [[run_id]] * 59)
    newest = visitor.get()
    older = visitor.client.get(field(newest, 'href="([^"]+)" rel="next"'))
    assert [page.text.count('name="candidate"') for page in (newest, older)] == [50, 10]
    assert 'rel="next"' not in older.text
    assert visitor.get("history", metric="good").text.count("<circle") == 60

    assert "None of these 60 runs measured it" in visitor.get("history", metric="absent").text
    wrong = [
        visitor.get(before="soon"),
        visitor.get("history"),
        visitor.get("compare", candidate=run_id, baseline=run_id),
        visitor.get("compare", candidate=run_id, baseline="run_absent"),
        visitor.get("runs", "latest"),
        visitor.client.get(link("another")),
    ]
    assert [page.status_code for page in wrong] == [422, 422, 422, 404, 404, 403]
    for page in (newest, *wrong):
        policy = page.headers["Content-Security-Policy"]
        assert re.match("default-src 'none'.*frame-ancestors 'none'", policy)
        assert "unsafe" not in policy


def measured(estimate, interval, version="a"):
    counts = {"n_total": 9, "n_eligible": 9, "n_observed": 9, "n_missing": 0}
    metric = MetricResult(
        metric="m",
        type="MEAN",
        estimate=estimate,
        interval=interval and Interval(lower=interval[0], upper=interval[1]),
        confidence_level=0.95,
        method="any",
        evaluator_versions=[version],
        **counts,
    )
    return SimpleNamespace(metrics=[metric])


def test_the_band_follows_each_interval_and_breaks_where_there_is_none():
    runs = [measured(4, (2, 6)), measured(None, None), measured(8, (6, None), "b")]
    rule = IntervalThresholdRule(id="r", metric="m", direction="min", threshold=10)
    policy = ReleasePolicy(rules=[rule])
    drawn = chart("m", [*reversed(runs), SimpleNamespace(metrics=[])], policy)
    assert drawn.ticks == {1: "2", 0.75: "4", 0.5: "6", 0.25: "8", 0: "10"}
    assert drawn.thresholds == {0: "r: at least 10"}
    assert drawn.band == (
        "M0.0000,0.5000L0.3333,0.5000L0.3333,1.0000L0.0000,1.0000Z"
        "M0.6667,0.0000L1.0000,0.0000L1.0000,0.5000L0.6667,0.5000Z"
    )
    assert drawn.line == "M0.1667,0.7500M0.8333,0.2500"
    assert [point.changed for point in drawn.points] == [False, False, True]


@pytest.mark.parametrize("values", [(0, 0), (-1.7e308, 1.7e308), (1.7e308, 1.79e308), (0, 5e-324)])
def test_any_values_stay_on_the_chart(values):
    drawn = chart("m", [measured(value, values) for value in values], None)
    assert all(0 <= point.y <= 1 for point in drawn.points)
