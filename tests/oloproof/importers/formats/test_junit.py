import json
import os
import re
import subprocess
import sys

import pytest

from oloproof.importers.reading import read_files
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import read_settings
from support.imported import outcomes, read_content, read_file

SUITE = """
import pytest

@pytest.fixture
def breaks_after():
    yield
    raise RuntimeError

@pytest.fixture
def breaks_before():
    assert False

def test_passes(record_property): record_property("score", 0.7)
def test_asserts(): assert 1 == 2
def test_explains(): assert False, "ConnectionError: no"
def test_fails(): pytest.fail("bad")
def test_does_not_raise():
    with pytest.raises(ValueError): pass
def test_cannot_connect(): raise ConnectionError("assert x")
def test_times_out(): raise TimeoutError
def test_skips(): pytest.skip()
@pytest.mark.xfail
def test_xfails(): assert False
def test_fails_and_breaks(breaks_after): assert False
def test_passes_and_breaks(breaks_after): pass
def test_cannot_start(breaks_before): pass
@pytest.mark.parametrize("question", ["Where is my parcel?"])
def test_asks(question): pass
def test_is_interrupted(): raise KeyboardInterrupt
"""


def case(name, body=""):
    return f'<testcase classname="c" name="{name}" time="0.5">{body}</testcase>'


def suite(*cases, name="pytest", **counts):
    stated = "".join(f' {key}="{n}"' for key, n in counts.items())
    return f'<testsuites><testsuite name="{name}"{stated}>{"".join(cases)}</testsuite></testsuites>'


FAILS = '<failure message="assert 0"/>'


@pytest.fixture
def read(tmp_path):
    return lambda text: read_content(tmp_path, "junit", text)[0]


def test_pytests_own_report_tells_failures_from_errors(tmp_path):
    (tmp_path / "test_app.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "--junitxml=out.xml", "-o", "junit_suite_name=mine"]
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "--tb=line"}
    subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, check=False)
    [results] = read_file(tmp_path / "out.xml", "junit")
    names = [one.input.removeprefix("test_app::test_") for one in results.samples]
    assert dict(zip(names, outcomes(results, "passed"), strict=True)) == {
        "passes": True,
        "asserts": False,
        "explains": False,
        "fails": False,
        "does_not_raise": False,
        "cannot_connect": "missing",
        "times_out": "missing",
        "skips": "excluded",
        "xfails": False,
        "fails_and_breaks": False,
        "passes_and_breaks": "missing",
        "cannot_start": "missing",
        "asks[Where is my parcel?]": True,
    }
    assert not results.is_finished
    assert not results.scorers[0].is_plain
    assert (results.samples[0].id, results.samples[0].output) == (
        "test_app::test_passes",
        {"score": "0.7"},
    )
    assert "parcel" not in results.samples[-1].id


@pytest.mark.parametrize(
    ("tool", "body", "expected"),
    [
        ("pytest", '<failure message="Failed: Timeout (&gt;1s) from pytest-timeout."/>', "missing"),
        ("pytest", '<failure message="[XPASS(strict)] known"/>', False),
        ("jest", "<failure>Error: expect(received).toBe(expected)\n at x</failure>", False),
        ("jest", "<failure>TypeError: fetch failed\n at expect(x)</failure>", "missing"),
        ("jest", '<failure>Error: thrown: "Exceeded timeout of 5000 ms</failure>', "missing"),
        ("vitest", '<failure message="expected 1 to be 2" type="AssertionError"/>', False),
        ("vitest", '<failure message="Test timed out in 5000ms." type="Error"/>', "missing"),
        ("jest", "<failure>RateLimited: 429\n    at ask (a.js:1)</failure>", "missing"),
        ("jest", "<failure>: Timeout - Async callback\n    at new Spec</failure>", "missing"),
        ("jest", "<failure>assert.equal(received, expected)\n    at x</failure>", False),
        ("mocha", "<failure>fetch failed\nTypeError: fetch failed</failure>", "missing"),
        ("mocha", "<failure>1 !== 2\nAssertionError: 1 !== 2\n    at x</failure>", False),
        ("node", '<failure type="testCodeFailure">[Error [ERR_TEST]: 503]</failure>', "missing"),
        ("node", "<failure>Error [ERR_TEST]: no\n  cause: AssertionError: no</failure>", False),
        ("playwright", '<failure type="FAILURE">a\n  Test timeout of 9ms</failure>', "missing"),
        ("vitest", '<failure message="Failed" type="TypeError"/>', "missing"),
        ("pytest", '<failure message="self = x E   AssertionError: 1 != 0"/>', False),
        ("unittest", '<skipped type="XFAIL"/>', False),
        ("go", '<failure message="Failed">x\n  Error: Not equal</failure>', False),
        ("go", '<failure message="Failed">a_test.go:9: got 1, want 2</failure>', False),
        ("go", '<failure message="Failed">x\npanic: nil map</failure>', "missing"),
        ("surefire", '<failure type="org.opentest4j.AssertionFailedError"/>', False),
        ("surefire", '<error type="java.io.IOException"/>', "missing"),
        ("gradle", '<failure message="x" type="java.net.ConnectException"/>', "missing"),
        ("surefire", '<flakyFailure type="java.lang.AssertionError"/>', False),
        ("surefire", '<flakyError type="java.io.IOException"/>', "missing"),
    ],
)
def test_only_a_failed_check_is_a_failure(read, tool, body, expected):
    assert outcomes(read(suite(case("a", body), name=tool)), "passed") == [expected]


def test_a_pass_after_reruns_is_no_pass(read):
    results = read(suite(case("never"), case("never", FAILS), case("flaky"), case("flaky")))
    assert outcomes(results, "passed") == [False, "missing"]
    assert results.samples[0].latency_ms == 1000


def test_tests_that_share_a_title_are_one_case_that_needs_them_all(read):
    cases = case("a b", FAILS), case("a b"), case("c"), case("c")
    assert outcomes(read(suite(*cases, name="jest", tests=4)), "passed") == [False, True]


def test_repeats_are_replicates_or_else_one_case(read):
    repeats = case("t[x-1-2]", FAILS), case("t[x-2-2]"), case("u[1-2]"), case("u[2-2]")
    results = read(suite(*repeats))
    assert [(one.input, one.replicate) for one in results.samples] == [
        ("c::t[x]", 0),
        ("c::t[x]", 1),
        ("c::u", 0),
        ("c::u", 1),
    ]
    assert outcomes(read(suite(*repeats, case("once"))), "passed") == [False, True, True]


def test_only_a_report_that_ends_at_its_first_failure_may_have_stopped(read):
    assert read(suite(case("a"), case("b", FAILS))).may_have_stopped
    assert not read(suite(case("a", FAILS), case("b", FAILS))).may_have_stopped
    assert not read(suite(case("a"), case("b"))).may_have_stopped


def test_such_a_report_is_complete_and_withholds_only_a_count_of_failures(workdir):
    tests = *(case(f"t{n}") for n in range(59)), case("ask[my parcel]", FAILS)
    workdir.write("out.xml", suite(*tests))
    rules = [{"min": 0.8}, {"max_failures": 0}, {"max_failures": 1}]
    rules = [{"id": f"r{n}", "metric": "passed", **one} for n, one in enumerate(rules)]
    workdir.write("release.yaml", json.dumps({"rules": rules}))
    done = workdir.cli("gate", "--from", "out.xml", "--deterministic", "passed", "--json")
    assert [one["reasons"][0] for one in done.json["decisions"]] == [
        "lower_bound_meets_minimum",
        "observed_failures_exceed_limit",
        "cases_absent",
    ]
    assert (done.code, "parcel" in done.out) == (1, False)
    workdir.write("oloproof.yaml", "project: p\negress: {ci: [raw_inputs]}")
    shown = workdir.cli("gate", "--from", "out.xml", "--deterministic", "passed").out
    assert "c::ask[my parcel]" in shown


def test_ids_show_only_parameters_that_can_hold_no_content(read):
    shown = ["sum[3]", "sum[0.5-True]", "ask[test_case12]", "adds()"]
    hidden = ["ask[alice]", "ask[4111111111111111]", "ask[hunter2]", "Ask/my_pin.is"]
    ids = [one.id for one in read(suite(*map(case, shown + hidden))).samples]
    assert ids[:4] == [f"c::{name}" for name in shown]
    assert all(re.fullmatch(r"c::[Aa]sk\[[0-9a-f]{16}\]", one) for one in ids[4:])


def test_a_jest_todo_is_no_pass(read):
    keys = {"errors": 0, "failures": 0, "skipped": 0, "timestamp": 0, "time": 1, "tests": 1}
    text = suite(case("a"), case("todo").replace("0.5", "0"), name="bot", **keys)
    assert outcomes(read(text), "passed") == [True, "excluded"]


def test_nested_suites_are_read_once(read):
    inner = f'<testsuite name="in" tests="2">{case("a")}{case("b", FAILS)}</testsuite>'
    results = read(suite(inner, case("c"), name="out", tests=3))
    assert (sorted(outcomes(results, "passed")), results.is_finished) == ([False, True, True], True)


@pytest.mark.parametrize(
    ("text", "is_finished", "n_planned"),
    [
        (suite(case("a"), name="jest", tests=3), False, 3),
        (suite(case("a"), failures=1), False, None),
        (suite(case("a", '<error message="collection failure"/>'), case("b")), False, None),
        (suite(case("a"), case("b", FAILS)), True, None),
        (suite(case("a", "<failure>panic: nil map</failure>"), name="go"), False, None),
        (suite(case("&quot;before all&quot; hook", "<failure/>"), name="mocha"), False, None),
        (suite(case("a"), name="mocha", tests=2).replace(">", ' skipped="1">', 1), True, None),
        (suite(case("a", FAILS), case("b")), True, None),
        (suite(case("with_subtests"), tests=4), True, None),
    ],
)
def test_signs_of_absent_tests_make_the_run_partial(read, text, is_finished, n_planned):
    results = read(text)
    assert (results.is_finished, results.n_planned_cases) == (is_finished, n_planned)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE testsuites [<!ENTITY a "aa">]>' + suite(case("&a;")), "DOCTYPE"),
        ('<!DOCTYPE testsuites SYSTEM "other.dtd">' + suite(case("a")), "DOCTYPE"),
        (suite(case("a"))[:-9], "not valid XML"),
        ('<?xml version="1.0" encoding="nope"?>' + suite(case("a")), "encoding"),
        ("<testsuite>" * 500, "levels deep"),
        (suite(case("a"), failures="many"), "`failures` is not a count"),
        (suite(), "holds no test"),
    ],
    ids=range(7),
)
def test_bad_files_are_refused(read, text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_a_plain_name_stays_the_id_of_the_imported_case(tmp_path):
    (path := tmp_path / "report.xml").write_text(suite(case("test_a"), case("Is it late?")))
    (file,) = read_files([path], None, read_settings())
    plain, title = (one.id for one in file.systems[0].samples)
    assert (plain, "late" in title) == ("c::test_a", False)
