import json
import os
import time

import pytest

from oloproof.ci import github_api
from oloproof.ci.comments import publish
from oloproof.ci.github_job import GitHubJob
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_server.wire import own_version
from support.github import BOT, LONGEST_BODY, PULL, TOKEN, refusal
from support.server import Server, refusing_port, reply
from support.workdir import FLOOR, rows


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(github_api.time, "sleep", asked.append)
    return asked


def post(text, key=""):
    return publish(GitHubJob(), PULL, key, text)


def texts(github):
    return [body.partition("\n")[2] for body in github.bodies]


def once(response):
    left = [response]
    return lambda call: left.pop() if left else None


def test_one_comment_follows_the_latest_gate(github, gated):
    assert gated.cli("comment", "latest").out == "Posted the comment on pull request #7.\n"
    assert "OK to merge" in github.bodies[0] and "Commit `c0ffee1`" in github.bodies[0]
    gated.write("cases.jsonl", rows(30, wrong=20))
    assert gated.cli("gate").code == 1
    assert gated.cli("comment", "latest").code == 0
    (body,) = github.bodies
    assert "**BLOCK** (exit 1)" in body and "Next step (change author)" in body


def test_it_tells_how_the_gate_really_ended(github, gated):
    gated.policy({**FLOOR, "min": 0.99}, name="strict.yaml")
    assert gated.cli("gate", "latest", "--policy", "strict.yaml").code == 3
    gated.cli("comment", "latest")
    assert "(exit 3)" in github.bodies[0]
    ended = gated.cli("gate", "latest", "--base-policy", "strict.yaml", "--junit", "/dev/full")
    gated.cli("comment", "latest")
    assert ended.code == 5
    assert "**BLOCK** (exit 5)" in github.bodies[0]
    assert "min went from 0.99 to 0.8" in github.bodies[0]
    gated.cli("comment", "latest", "--policy", "release.yaml")
    assert "(exit 0)" in github.bodies[0]


@pytest.mark.parametrize("code", [2, 5])
def test_a_gate_that_decided_nothing_replaces_a_pass(github, workdir, code):
    post("OK to merge")
    assert workdir.cli("comment", "--undecided", code).code == 0
    (body,) = github.bodies
    assert f"**BLOCK** (exit {code})" in body and "OK to merge" not in body


def test_content_travels_only_under_its_own_category(github, workdir):
    app = """
        def answer(case):
            if case["q"] == 0:
                raise ValueError("canary-error_detail")
            return {"answer": "canary-raw_outputs @octocat <img src=x>"}
    """
    cases = [{**row, "expected": {"answer": "canary-raw_inputs"}} for row in rows(20)]
    kinds = ["raw_inputs", "raw_outputs", "error_detail"]
    assert workdir.project(cases, app=app, egress=kinds).cli("gate").code == 1
    for egress in ([], *([kind] for kind in kinds)):
        workdir.config(egress=egress)
        workdir.cli("comment", "latest", "--key", "--> @octocat")
        (body,) = github.bodies
        assert [kind for kind in kinds if f"canary-{kind}" in body] == egress
        assert "@octocat" not in body and body.count("-->") == 1


def test_an_old_pass_does_not_vouch_for_a_commit_whose_gate_was_refused(github, gated):
    gated.write("app.py", "import absent_library")
    assert gated.cli("gate").code == 2
    gated.cli("comment", "latest")
    assert "the evidence is stale" in github.bodies[0] and "OK to merge" not in github.bodies[0]


def test_a_long_report_is_cut_to_fit_and_keeps_its_verdict(github, workdir):
    workdir.project(rows(30, wrong=20))
    workdir.policy(*({**FLOOR, "id": f"{n}-{'é' * 150}"} for n in range(600)))
    assert workdir.cli("gate", "--summary-file", "whole.md").code == 1
    assert len((workdir.path / "whole.md").read_text()) > 200_000
    assert workdir.cli("comment", "latest", "--key", "k" * 5000).code == 0
    (body,) = github.bodies
    assert 60_000 < len(body) <= LONGEST_BODY
    assert "(exit 1)" in body and "Left out to fit" in body


def test_a_forks_token_gives_a_warning_and_the_job_summary(github, gated, monkeypatch, tmp_path):
    github.read_only = True
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    done = gated.cli("comment", "latest")
    assert (done.code, github.comments) == (0, [])
    assert done.out.startswith("::warning title=oloproof::No comment was posted")
    assert "OK to merge" in (tmp_path / "summary.md").read_text()


def test_a_job_summary_that_cannot_be_written_does_not_fail_a_fork(github, workdir, monkeypatch):
    github.read_only = True
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "not-mounted/summary.md")
    done = workdir.cli("comment", "--undecided", 5)
    assert done.code == 0
    assert "::warning title=oloproof::The job summary could not be written" in done.out


def test_a_run_whose_gate_never_decided_does_not_say_to_merge(github, workdir):
    def greet_only(call):
        about = {"service": "gatekeeper", "version": own_version()}
        return about if call.method == "GET" else reply(502)

    workdir.project(rows(30)).policy(FLOOR | {"min": 0.99}, name="strict.yaml")
    with Server(greet_only) as gatekeeper:
        gate = workdir.cli("gate", "--policy", "strict.yaml", "--gatekeeper-url", gatekeeper.url)
    assert (gate.code, workdir.cli("comment", "latest").code) == (5, 0)
    assert "Not blocked, but no gate decided this run" in github.bodies[0]
    assert workdir.cli("gate", "latest").code == workdir.cli("comment", "latest").code == 0
    assert "OK to merge" in github.bodies[0]


def test_the_earlier_report_is_found_among_130_comments(github):
    for n in range(1, 131):
        post("old") if n == 120 else github.add("chat")
    post("new")
    assert (len(github.comments), texts(github)[119]) == (130, "new")


def test_each_key_has_its_own_comment(github):
    for key, text in [("a", "1"), ("ab", "2"), ("", "3"), ("a", "4")]:
        post(text, key)
    assert texts(github) == ["4", "2", "3"]


@pytest.mark.parametrize(("login", "other"), [(BOT, "someone"), ("deployer", BOT)])
def test_a_pasted_marker_is_not_our_comment(github, login, other):
    github.login = login
    post("old")
    pasted = github.comments.pop()["body"]
    github.add(pasted, other)
    github.add(f"> {pasted}", login)
    github.add(None)["user"] = None  # as for a deleted account
    post("first")
    post("second")
    assert github.bodies == [pasted, f"> {pasted}", None, pasted.replace("\nold", "\nsecond")]


def test_a_duplicate_does_not_keep_an_old_verdict(github):
    post("pass")
    github.add(github.bodies[0], BOT)
    post("fail")
    assert texts(github) == ["fail", "fail"]


def test_an_older_workflow_run_leaves_a_later_ones_comment(github, monkeypatch):
    for run_id, text in [("100", "fail"), ("100", "fail again"), ("99", "pass")]:
        monkeypatch.setenv("GITHUB_RUN_ID", run_id)
        post(text)
    assert texts(github) == ["fail again"]


@pytest.mark.parametrize(
    ("status", "message", "headers", "seconds"),
    [
        (403, "Slow down", {"retry_after": "7"}, 7),
        (429, "Slow down", {}, 60),
        (403, "You have exceeded a secondary rate limit", {}, 60),
        (403, "Spent", {"x_ratelimit_remaining": "0", "x_ratelimit_reset": "1030"}, 30),
        (502, "Bad gateway", {}, 0),
        (408, "Request timeout", {}, 0),
    ],
)
def test_it_waits_as_asked(github, waits, monkeypatch, status, message, headers, seconds):
    monkeypatch.setattr(time, "time", lambda: 1000)
    github.interfere = once(refusal(status, message, **headers))
    assert post("report")
    assert (texts(github), waits) == (["report"], [seconds + 0.25])


def test_a_rate_limit_that_names_no_wait_gets_a_longer_one_next(github, waits):
    github.interfere = lambda _: refusal(429, "Slow down") if len(waits) < 2 else None
    assert post("report")
    assert waits == [60.25, 120]


def test_it_does_not_wait_for_an_hour(github, waits):
    github.interfere = once(refusal(403, "Slow down", retry_after="3600"))
    with pytest.raises(HarnessError, match="asks for 3600 s"):
        post("report")
    assert waits == []


def test_a_post_whose_answer_was_lost_is_not_repeated(github, waits):
    def lose_the_answer(call):
        return github.add(call.json["body"], BOT) and reply(502) if call.method == "POST" else None

    github.interfere = lose_the_answer
    post("report")
    assert texts(github) == ["report"]


def test_a_comment_deleted_meanwhile_is_posted_again(github, waits):
    post("old")
    github.interfere = lambda call: github.comments.clear() if call.method == "PATCH" else None
    post("new")
    assert texts(github) == ["new"]


def test_the_token_goes_to_no_other_origin_and_into_no_message(github):
    with Server(lambda call: []) as other:
        github.interfere = once(reply(200, "[]", link=f'<{other.url}/page>; rel="next"'))
        with pytest.raises(HarnessError, match="not at GITHUB_API_URL"):
            post("report")
        github.interfere = once(reply(307, TOKEN, location=other.url))
        with pytest.raises(ConfigError, match=r"307 .*: \*\*\*$"):
            post("report")
    assert other.calls == []


def test_github_being_down_exits_5(github, workdir, monkeypatch):
    with refusing_port() as port:
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{port}")
        done = workdir.cli("comment", "--undecided", 5)
    assert done.code == 5 and "cannot reach GitHub" in done.err


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("GITHUB_TOKEN", "", "GITHUB_TOKEN: must be set"),
        ("GITHUB_TOKEN", "expired", "401"),
        ("GITHUB_REPOSITORY", "app", "OWNER/NAME"),
        ("GITHUB_REPOSITORY", "acme/other", "404"),
        ("GITHUB_API_URL", "127.0.0.1", "must be an address"),
        ("GITHUB_API_URL", "http://127.0.0.1:port", "must be an address"),
        ("GITHUB_API_URL", "http://127.0.0.1:65545", "must be an address"),
        ("GITHUB_API_URL", "http://127.0.0..1", "must be an address"),
        ("GITHUB_API_URL", "http://[zz]", "must be an address"),
        ("GITHUB_EVENT_PATH", "", "--pr NUMBER"),
        ("GITHUB_EVENT_PATH", "absent.json", "cannot read it"),
        ("GITHUB_EVENT_PATH", os.devnull, "not a GitHub event"),
    ],
)
def test_a_wrong_variable_exits_2(github, workdir, monkeypatch, name, value, words):
    monkeypatch.setenv(name, value)
    done = workdir.cli("comment", "--undecided", 5)
    assert (done.code, github.comments) == (2, [])
    assert words in done.err


@pytest.mark.parametrize("arguments", [[], ["latest"], ["latest", "--undecided", "2"]])
def test_it_needs_one_thing_to_report(github, workdir, arguments):
    assert (workdir.cli("comment", *arguments).code, github.calls) == (2, [])


@pytest.mark.parametrize(
    ("event", "options", "n_posted"),
    [
        ({"ref": "refs/heads/main"}, [], 0),
        ({"ref": "refs/heads/main"}, ["--pr", PULL], 1),
        ({"issue": {"number": PULL}}, [], 0),
        ({"issue": {"number": PULL, "pull_request": {}}}, [], 1),
        ({"pull_request": {"number": PULL}}, [], 1),
    ],
)
def test_which_events_name_a_pull_request(github, workdir, tmp_path, event, options, n_posted):
    (tmp_path / "event.json").write_text(json.dumps(event))
    assert workdir.cli("comment", "--undecided", 5, *options).code == 0
    assert len(github.comments) == n_posted
