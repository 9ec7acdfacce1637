import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oloproof_runner.privacy.secrets import Secrets
from oloproof_runner.store.rows import query_run
from support.judges import judge_once, rubric_judge
from support.server import Server, reply
from support.systems import call_once, http, opened
from support.workdir import rows

KEY = "k3y/9+Zq=="


def everything_kept(workdir):
    """What a gate shows and stores of its errors."""
    done = workdir.cli("gate", "--summary-file", "comment.md", "--junit", "junit.xml")
    assert done.code == 3, done.err
    files = [(workdir.path / name).read_text() for name in ("comment.md", "junit.xml")]
    stored = workdir.store.run("latest")
    rows = query_run(stored, "SELECT error_message, earlier_errors FROM executions")
    return "\n".join([done.out, done.err, *files, str(rows), str(list(stored.spans()))])


@pytest.mark.parametrize(
    ("query", "headers", "key"),
    [("?key=Zq9query7", {}, "Zq9query7"), ("", {"X-Key": "${SHORT}"}, "Zq9x7")],
)
def test_a_key_that_an_endpoint_repeats_reaches_no_report(
    workdir, monkeypatch, query, headers, key
):
    monkeypatch.setenv("SHORT", "Zq9x7")
    with Server(lambda c: reply(500, f"denied {c.path} {c.headers.get('X-Key')}")) as server:
        system = {"name": "app", **http(f"{server.url}/{query}", headers=headers)}
        kept = everything_kept(workdir.project(rows(2), system=system, egress=["error_detail"]))
    assert key not in kept
    assert "denied" in (workdir.path / "comment.md").read_text()


def test_a_key_from_a_callable_s_environment_reaches_no_report(workdir, monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", "Zq9env7")
    app = (
        "import os\ndef answer(case):\n    raise OSError('denied ' + os.environ['SEARCH_API_KEY'])"
    )
    kept = everything_kept(workdir.project(rows(2), app=app, egress=["error_detail"]))
    assert "Zq9env7" not in kept
    assert "denied [secret]" in kept


@pytest.mark.parametrize(
    ("address", "headers"),
    [
        (f"http://HOST/?sig={quote(KEY, safe='')}", {}),
        (f"http://HOST/?v=2&anything={KEY}", {}),
        (f"http://{quote(KEY, safe='')}@HOST/", {}),
        (f"http://me:{quote(KEY, safe='')}@HOST/", {}),
        ("http://HOST/", {"X-Api-Key": KEY}),
        (
            "http://HOST/",
            {"Authorization": f"Basic {base64.b64encode(b'me:' + KEY.encode()).decode()}"},
        ),
        ("http://HOST/", {"Cookie": f"lang=en; session={KEY}"}),
    ],
)
def test_a_key_is_masked_wherever_the_request_carries_it(address, headers):
    with Server(lambda _: reply(400, f"en 2 me: bad {KEY} or {quote(KEY, safe='')}")) as server:
        url = address.replace("HOST", f"127.0.0.1:{server.port}")
        execution = call_once(http(url, headers=headers))
    assert execution.error_message == "HTTP 400: en 2 me: bad [secret] or [secret]"


def test_an_output_keeps_what_only_errors_lose(workdir, monkeypatch):
    monkeypatch.setenv("CITY", "Paris")
    cases = [{"id": n, "input": "q", "expected": {"answer": "Paris, France"}} for n in range(30)]
    with Server(lambda _: {"answer": "Paris, France"}) as server:
        system = {"name": "app", **http(f"{server.url}/?in=France", headers={"X-City": "${CITY}"})}
        assert workdir.project(cases, system=system).cli("gate").code == 0
    assert "Paris, France" in workdir.cli("inspect", "latest", "--case", "0").out


def test_a_key_in_the_query_is_no_part_of_the_declared_configuration():

    one, other = (opened(http(f"http://127.0.0.1:9/a?v=2&api_key={key}")).record for key in "xy")
    assert one.declaration["url"] == "http://127.0.0.1:9/a?v=2&api_key=[secret]"
    assert one.identity != other.identity


@pytest.mark.parametrize("rest", ["/hooks/{}/run", "/api/chat?v=2&code={}"])
def test_a_token_in_the_url_is_no_part_of_the_declared_configuration(rest):
    url = f"http://127.0.0.1:9{rest}"
    one, other = (opened(http(url.format(f"Zq9{key * 30}"))).record for key in "xy")
    assert one.declaration["url"] == url.format("[secret]")
    assert one.identity != other.identity


def test_a_judge_s_error_loses_a_short_key():
    with Server(lambda c: reply(400, f"bad {c.headers['Authorization']}")) as server:
        judgment = judge_once(rubric_judge(server.url, api_key_env="K"), variables={"K": "Zq9x7"})
    assert judgment.error_message == "HTTP 400: bad Bearer [secret]"


def test_an_error_in_a_trajectory_loses_its_key(workdir):
    step = {"index": 1, "kind": "tool_result", "error": "denied Zq9query7"}
    with Server(lambda _: {"answer": 0, "trace": {"steps": [step]}}) as server:
        system = http(f"{server.url}/?key=Zq9query7", artifacts={"agent_trajectory/v1": "trace"})
        system["http"]["output_path"] = "answer"
        workdir.project(rows(1), system={"name": "app", **system}).cli("run")
    [(artifacts,)] = query_run(workdir.store.run("latest"), "SELECT artifacts_json FROM executions")
    assert json.loads(artifacts)["agent_trajectory/v1"][0]["steps"][0]["error"] == "denied [secret]"


@pytest.mark.parametrize(
    "escape",
    [
        str,
        quote_plus,
        html.escape,
        lambda key: quote(quote(key, safe=""), safe=""),
        lambda key: json.dumps(key)[1:-1],
        lambda key: json.dumps(json.dumps(key)[1:-1])[1:-1],
    ],
)
@given(st.text("aZ9/+= &\"'\\<é😀", min_size=1, max_size=8))
def test_a_key_is_masked_in_any_escaping(escape, middle):
    secrets = Secrets()
    secrets.add_for_errors(key := f"Kq{middle}7x")
    assert secrets.scrub_error(f"bad {escape(key)}.") == "bad [secret]."
    assert secrets.scrub(key) == key


def test_a_tiny_key_is_masked_only_as_a_word_and_masks_stay_whole():
    secrets = Secrets()
    for value in ("ab", "secret"):
        secrets.add_for_errors(value)
    masked = secrets.scrub_error("about ab, key%3Dab, a secret")
    assert masked == secrets.scrub_error(masked) == "about [secret], key%3D[secret], a [secret]"


def test_only_variables_that_may_be_keys_are_masked():
    secrets = Secrets()
    keys = {"HF_TOKEN": "t0k", "PGPASSWORD": "pw1", "DATABASE_URL": "postgres://me:pw2@db/app"}
    others = {"PWD": "/srv", "MAX_TOKENS": "512", "KEY_FILE": "a.pem", "USE_AUTH": "true"}
    secrets.add_variables(keys | others)
    masked = secrets.scrub_error("t0k pw1 pw2 /srv 512 a.pem true")
    assert masked == "[secret] [secret] [secret] /srv 512 a.pem true"
