"""`run` on a part of the suite, and all that must not take such a run as evidence."""

import json

import pytest

from oloproof import ConfigError
from oloproof.decisions.run_history import RunSummary
from oloproof.gate.baseline_choice import why_unusable
from oloproof.gate.context import ProjectContext
from oloproof.gate.stored_results import find_gated
from oloproof.reports.main_metric import main_metrics
from oloproof_runner.config.experiment import refuse_as_evidence
from tests.support.server import Server, reply
from tests.support.services import TOKEN, serving
from tests.support.workdir import FLOOR, NO_WORSE, RIGHT, Workdir, rows

CASES = [row | {"metadata": {"tag": f"secret-{n % 2}"}} for n, row in enumerate(rows(6))]


class App:
    """Echoes `q`, except on the cases in `wrong` and `broken`."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.wrong, self.broken, self.asked = {1, 2}, {3}, []

    def __call__(self, call):
        self.asked.append(q := call.json["q"])
        answer = json.dumps({"answer": "no" if q in self.wrong else q})
        return reply(400, "bad request") if q in self.broken else reply(200, answer)


@pytest.fixture(scope="module")
def _served():
    with Server(app := App()) as server:
        app.url = server.url
        yield app


@pytest.fixture
def app(_served):
    _served.reset()
    return _served


@pytest.fixture(scope="module")
def _ran(_served, own_environment, tmp_path_factory):
    _served.reset()
    project = Workdir(tmp_path_factory.mktemp("ran")).project(CASES, url=_served.url)
    project.policy(FLOOR | {"min": 0.01})
    assert project.cli("run").code == 0
    return project


@pytest.fixture
def ran(workdir, _ran, app):
    """A project with one whole run, in which c1 and c2 failed and c3 errored."""
    return workdir.copy(_ran)


def outcomes(done):
    return {e["scenario_id"]: e["outcome"] for e in done.events if e["type"] == "case_result"}


def test_it_calls_afresh_and_shows_each_result_with_its_reason(ran, app):
    app.wrong = {1}
    done = ran.cli("run", "--failed-in", "latest", "--include-content")
    assert (done.code, sorted(app.asked)) == (0, [1, 2, 3])
    assert "2 failed and 1 errored" in done.err
    passed, errored, failed, summary = done.out.strip().split("\n\n")
    assert passed.startswith("1 case passed\n  c2\n")
    assert errored.startswith("1 case errored (not measured)\n  c3\n")
    assert "http_400" in errored
    assert failed.endswith('right failed: expected answer to equal 1, got "no"')
    assert "a part of the suite (3 of 6 cases), so it decides no rule" in summary


def test_repeating_failed_in_latest_narrows_until_nothing_is_left(ran, app):
    whole = ran.store.run("latest").run.id
    app.wrong = {1}
    ran.cli("run", "--failed-in", "latest")
    app.wrong = app.broken = set()
    assert outcomes(ran.cli("run", "--failed-in", "latest", "--json")) == {
        "c1": "passed",
        "c3": "passed",
    }
    app.asked.clear()
    done = ran.cli("run", "--failed-in", "latest")
    assert (done.code, app.asked) == (2, [])
    assert "nothing to run" in done.err
    assert f"--failed-in {whole}" in done.err


def test_failed_cases_run_as_they_are_today(ran):
    edited = CASES[1] | {"expected": {"answer": "no"}}
    ran.write("cases.jsonl", [CASES[0], CASES[2] | {"id": "renamed"}, edited])
    done = ran.cli("run", "--failed-in", "latest", "--json")
    assert outcomes(done) == {"renamed": "failed", "c1": "passed"}
    assert "run as in today's dataset: 2 cases" in done.err
    assert "left out: 1 case" in done.err


def test_the_failures_of_a_redacted_bundle_run_in_another_store(ran, monkeypatch):
    bundle = ran.cli("push", "--to", "bundles", "--json").json["bundle"]
    monkeypatch.setenv("OLOPROOF_HOME", str(ran.path / "other"))
    done = ran.cli("run", "--failed-in", bundle, "--json")
    assert outcomes(done) == {"c1": "failed", "c2": "failed", "c3": "errored"}
    assert "Edited" not in done.err


@pytest.mark.parametrize(
    ("variable", "start"), [("CI", "Warning: "), ("GITHUB_ACTIONS", "::warning title=oloproof::")]
)
def test_in_ci_a_part_says_last_that_it_is_not_a_gate(ran, monkeypatch, variable, start):
    monkeypatch.setenv(variable, "true")
    done = ran.cli("run", "--case", "c1", "--json")
    assert (done.code, outcomes(done)) == (0, {"c1": "failed"})
    assert done.err.splitlines()[-1].startswith(f"{start}This step is not a gate. With --case,")


def test_the_run_to_comment_on_is_the_last_before_the_parts_even_if_cut_short(ran):
    assert ran.cli("gate", "--set", "budget.model_calls=1").code == 5
    gated = ran.store.run("latest").run.id
    ran.cli("run", "--limit", 1)
    part, context = ran.store.run("latest").run.id, ProjectContext(ran.path / "oloproof.yaml")
    assert [find_gated(context, name).run.id for name in ("latest", part)] == [gated, part]


def test_a_part_that_was_cut_short_loses_no_case(ran, app):
    app.wrong = app.broken = set()
    cut = ran.cli("run", "--limit", 3, "--set", "budget.model_calls=1", "--json")
    assert cut.code == 5
    left = {name for name, outcome in outcomes(cut).items() if outcome == "unfinished"}
    assert len(left) == 2
    assert outcomes(ran.cli("run", "--failed-in", "latest", "--json")).keys() == left


def test_a_log_and_the_runs_record_get_no_content(ran):
    options = "run", "--case", "c1", "--where", "metadata.tag=secret-1", "--json"
    logged, shown = ran.cli(*options), ran.cli(*options, "--include-content")
    assert "secret" not in logged.out + logged.err + ran.store.run("latest").run.model_dump_json()
    assert '"no' not in logged.out + logged.err
    withheld, full = (done.events[-2] for done in (logged, shown))
    assert (withheld["output"], full["output"]) == (None, {"answer": "no"})
    assert full["judgments"][0]["reason"] == 'expected answer to equal 1, got "no"'
    assert shown.events[-1]["subset"] == {"n_suite_cases": 6}


@pytest.mark.parametrize(
    "options",
    [
        ["--case", "c9"],
        ["--failed-in", "nothing"],
        ["--limit", "0"],
        ["--limit", "1", "--policy", "release.yaml"],
        ["--limit", "1", "--shard", "1/2", "--push", "out"],
        ["--limit", "1", "--cloud"],
        ["--limit", "1", "--estimate"],
        ["--limit", "1", "--junit", "out.xml"],
        ["--limit", "1", "--summary", "markdown"],
        ["--summary", "markdown", "--json"],
        ["--summary", "json"],
        ["--failed-in", "."],
    ],
)
def test_bad_options_are_refused_before_any_call(ran, app, options):
    assert (ran.cli("run", *options).code, app.asked) == (2, [])


def test_a_part_is_no_evidence_even_if_it_has_every_case(ran, app):
    whole = ran.store.run("latest").run
    app.wrong = app.broken = set()
    ran.cli("run", "--limit", 6)
    part = ran.store.run("latest").run
    assert part.suite_digest == whole.suite_digest
    ran.policy(NO_WORSE)
    app.asked.clear()
    for command in (
        ["gate", "latest"],
        ["gate", part.id, "--allow-stale"],
        ["gate", "--baseline", part.id],
        ["gate", whole.id, "--baseline", part.id],
        ["compare", "latest", "latest~1"],
        ["compare", "latest~1", "latest"],
        ["signoff", "latest", "--by", "A Person", "--reason", "It is only a part of the suite."],
        ["plan", "latest"],
        ["push", "latest", "--to", "bundles"],
        ["diagnose", "--criterion", "right", "--intervention", "gold-context"],
        ["labels", "export", "latest", "--criterion", "right", "--sample", "2"],
    ):
        done = ran.cli(*command)
        assert (done.code, app.asked) == (2, []), command
        assert f"The last whole run is {whole.id}" in done.err, (command, done.err)
    assert "this run is a part of the suite" in ran.cli("inspect").out
    assert ran.cli("inspect", "--json").json["subset"] == {"n_suite_cases": 6}
    verified = ran.cli("verify", ran.cli("export").out.strip())
    assert (verified.code, "is a part of the suite" in verified.err) == (2, True)
    assert why_unusable(RunSummary(run=part, address=part.id), ["right"], by_commit=True)
    with pytest.raises(ConfigError, match="6 of 6 cases"):
        refuse_as_evidence(part)
    gate = ran.cli("gate", "--baseline", "latest", "--json").json
    assert gate["baseline_run_id"] == whole.id


def test_a_whole_run_reuses_the_same_with_or_without_parts(ran, app):
    whole = ran.store.run("latest").run.id
    app.broken = set()
    ran.cli("run")
    earlier = ran.store.run("latest").run.id
    # In a whole run, this error would end the reuse of every earlier answer.
    app.wrong, app.broken = set(), {0}
    ran.cli("run", "--limit", 6)
    app.asked.clear()
    ran.cli("run")
    results = list(ran.store.run("latest").results())
    assert (app.asked, [one.case.position for one in results if one.failed]) == ([], [1, 2])
    assert {one.execution.reused_from for one in results} <= {whole, earlier}
    ran.cli("gate", "--resume")
    fixed = next(ran.store.run("latest").results([1])).judgments["right"]
    assert (fixed.passed, fixed.reused_from) == (True, None)


def test_a_runner_service_runs_a_part_and_never_reuses_it(ran, app, tmp_path, monkeypatch):
    monkeypatch.setenv("OLOPROOF_SERVICE_TOKEN", TOKEN)
    ran.config(url=app.url, slices=["metadata.tag"])
    ran.policy(
        {"id": "all", "metric": "right", "max_failures": 0, "scope": "slice/metadata.tag=secret-0"}
    )
    with serving("runner", "--data", tmp_path / "data") as runner:
        done = ran.cli("run", "--case", "c1", "--json", "--runner-url", runner.url)
        assert outcomes(done) == {"c1": "failed"}
        assert ran.cli("gate", "latest").code == 2
        ran.cli("run", "--runner-url", runner.url)
    assert sorted(app.asked) == [0, 1, 1, 2, 3, 4, 5]


def test_runs_marks_a_part_and_prune_counts_it_apart(ran):
    whole = ran.store.run("latest").run.id
    ran.cli("run", "--limit", 1)
    ran.cli("run", "--limit", 2)
    ran.cli("prune", "--keep", 1)
    part, kept = ran.cli("runs", "--json").json
    assert (kept["run_id"], kept["subset"], part["subset"]) == (whole, None, {"n_suite_cases": 6})
    assert [one["main_metric"] for one in (part, kept)] == [
        {"metric": "right", "estimate": 0.5},
        {"metric": "right", "estimate": 0.6},
    ]
    line = " ".join(ran.cli("runs").out.splitlines()[1].split())
    assert "2 of 6 right 50.0% DECIDED COMPLETE part of the suite" in line


def test_the_main_metric_is_the_policys_first_with_or_without_a_report(workdir, app):
    other = {"type": "regex", "criterion": "other", "pattern": "."}
    evaluators = [other, RIGHT | {"on_execution_error": "fail"}]
    workdir.project(CASES, url=app.url, evaluators=evaluators, replicates=2)
    assert workdir.cli("run", "--summary", "markdown").out.count("| ") > 4
    assert not (workdir.path / "markdown").exists()
    workdir.write("release.yaml", "rules: [")
    [listed] = workdir.cli("runs", "--json").json
    assert listed["main_metric"] == {"metric": "right", "estimate": 0.5}
    store = workdir.store
    for ruled, expected in ((["gone", "right"], "right 50.0%"), ([], "other 100.0%")):
        assert str(main_metrics(store, store.runs(1), {}, ruled)[listed["run_id"]]) == expected
