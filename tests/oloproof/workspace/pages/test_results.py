import re
import sqlite3
from contextlib import closing

from oloproof.workspace.pages.layout import link
from support.review import cases, field


def test_a_baseline_that_the_viewer_chose_is_not_called_the_pushers(team):
    team.suite(cases(5))
    team.hold_policy()
    page = team.visitor("pusher").get("compare", baseline=team.push(), candidate=team.push())
    assert "the baseline that you chose" in page.text
    assert "The pusher chose" not in page.text
    assert ') <span class="quiet">pushed' in page.text


def test_a_run_s_page_shows_a_reason_as_text(team):
    lacks = {"type": "contains", "criterion": "good", "value": "<b>absent"}
    team.suite(cases(2), evaluators=[lacks], egress=["failure_reasons"])
    page = team.visitor("pusher").get("runs", team.push()).text
    assert "&lt;b&gt;absent" in page and "<b>absent" not in page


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
