from contextlib import closing
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oloproof_gatekeeper.policy import IntervalThresholdRule, ReleasePolicy
from oloproof_runner.config.policy import PolicyFile, RuleEntry
from oloproof_runner.config.project import build_project, load_config, load_project
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.errors import ConfigError
from oloproof_runner.evaluators.registry import EVALUATOR_TYPES
from oloproof_runner.evaluators.text import Contains, ExactMatch
from oloproof_runner.settings import Settings
from oloproof_runner.systems.config import SystemConfig
from oloproof_runner.systems.http.options import HttpConfig
from support.config_files import ROW, config_text, places

FLOOR = "rules: [{id: r, metric: right, min: 0.5}]\n"
VALUES = {
    "project": "demo",
    "system": {"name": "bot", "callable": "app:answer"},
    "evaluators": (ExactMatch(criterion="right"), {"type": "contains", "criterion": "has"}),
}


def refusal(load, *arguments, **options):
    with pytest.raises(ConfigError) as raised:
        load(*arguments, **options)
    return raised.value.problems


@pytest.fixture
def config_path(files):
    files.write("cases.jsonl", ROW)
    return files.write("oloproof.yaml", config_text())


def test_paths_are_relative_to_the_config(files, config_path, monkeypatch):
    files.write("release.yaml", FLOOR)
    monkeypatch.chdir(files.root.parent)
    project = load_project(Path(files.root.name, "oloproof.yaml"), None, Settings())
    with closing(project.suite):
        assert (project.root, len(project.suite), project.policy.rules[0].id) == (
            files.root,
            1,
            "r",
        )


def test_a_policy_is_optional_unless_needed_or_named(files, config_path):
    assert files.load().policy is None
    [needed] = refusal(load_project, config_path, None, Settings(), need_policy=True)
    assert "no policy" in needed.message
    [named] = refusal(load_project, config_path, files.root / "strict.yaml", Settings())
    assert places([named]) == [("strict.yaml", None, None)]


def test_a_broken_link_to_the_policy_is_not_taken_for_no_policy(files):
    (files.root / "release.yaml").symlink_to("gone.yaml")
    assert "cannot be read" in files.problem().message


def test_a_policy_under_the_other_extension_is_warned_of(files):
    files.write("release.yml", FLOOR)
    assert places(files.load().warnings) == [("release.yml", None, None)]


def test_an_absent_config_says_how_to_start(tmp_path):
    [problem] = refusal(load_config, tmp_path / "oloproof.yaml", Settings())
    assert "oloproof init" in problem.suggestion


def test_a_config_alone_needs_no_dataset(files):
    assert load_config(files.write("b.yaml", config_text()), Settings()).dataset == "cases.jsonl"


def test_a_built_project_takes_objects_and_a_stream_of_rows(files):
    rows = ({"input": (n, "é"), "expected": "x"} for n in range(2))
    project = build_project(files.root, VALUES, rows, files.write("p.yaml", FLOOR), Settings())
    with closing(project.suite):
        assert [case.input for case in project.suite] == [[0, "é"], [1, "é"]]
    assert project.config.evaluators == [ExactMatch(criterion="right"), Contains(criterion="has")]
    assert project.policy.rules[0].threshold == 0.5


def test_a_dumped_config_builds_the_same_project(files):
    loaded = files.load(
        system="{name: b, version: v, http: {url: 'http://127.0.0.1:1', body: {q: '{{input.q}}'}}}",
        evaluators="[{type: json_schema, criterion: c, schema: {type: object}}]",
        metrics="[{id: cost, type: cost}]",
        egress="[raw_inputs]",
    )
    for mode in ("json", "python"):
        values = loaded.config.model_dump(mode=mode, by_alias=True)
        project = build_project(files.root, values, None, None, Settings())
        with closing(project.suite):
            assert (project.config, list(project.suite)) == (loaded.config, loaded.cases)


def test_a_built_project_reports_everything_together(tmp_path):
    rule = IntervalThresholdRule(id="r", metric="rihgt", direction="min", threshold=0.5)
    rows = [{"input": {1, 2}}, "text", {"input": float("nan")}, {"input": "x" * 99}]
    problems = refusal(
        build_project,
        tmp_path,
        VALUES | {"replicates": 0},
        rows,
        ReleasePolicy(rules=[rule]),
        Settings(max_row_bytes=99),
    )
    assert places(problems) == [
        ("", None, "replicates"),
        ("", None, "rules[0].metric"),
        *(("<rows>", line, None) for line in (1, 2, 3, 4)),
    ]


def test_what_decorators_may_declare_is_checked_by_recheck(files, config_path):
    entry = "[{type: python, criterion: right, function: 'app:f', reads: [artifacts.context]}]"
    files.write("oloproof.yaml", config_text(evaluators=entry))
    files.write("release.yaml", FLOOR.replace("0.5", "3"))
    project = load_project(config_path, None, Settings())
    with closing(project.suite):
        config = project.config
        assert project.recheck(config, imported=False).config == config
        assert places(refusal(project.recheck, config)) == [
            ("oloproof.yaml", 4, "evaluators[0]"),
            ("release.yaml", 1, "rules[0].min"),
        ]
        declared = {
            "system": config.system.model_copy(update={"records": ["context/v1"]}),
            "evaluators": [config.evaluators[0].model_copy(update={"score_range": [0, 5]})],
        }
        merged = config.model_copy(update=declared)
        again = project.recheck(merged)
        assert (again.config, again.suite, again.policy) == (merged, project.suite, project.policy)


def test_recheck_tries_the_cases_against_a_new_system(config_path):
    project = load_project(config_path, None, Settings(max_calls=1))
    http = HttpConfig(url="http://127.0.0.1:1", body="{{input.text}}")
    update = {"system": SystemConfig(name="b", version="1", http=http), "replicates": 2}
    with closing(project.suite):
        problems = refusal(project.recheck, project.config.model_copy(update=update))
    assert [problem.key for problem in problems] == ["replicates", "input.text"]


def junk_under(*models):
    scalars = st.sampled_from([None, True, 0, -1, 2, 0.5, 10**400, "", "x", "a:b", "\0", "FAIL"])
    keys = st.sampled_from([f.alias or n for m in models for n, f in m.model_fields.items()])
    values = st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    )
    return st.dictionaries(keys, values, max_size=2)


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(
    top=junk_under(SuiteConfig),
    system=junk_under(SystemConfig, HttpConfig),
    evaluator=st.sampled_from(list(EVALUATOR_TYPES)).flatmap(
        lambda name: junk_under(EVALUATOR_TYPES[name]).map({"type": name, "criterion": "x"}.__or__)
    ),
    options=junk_under(PolicyFile),
    rule=junk_under(RuleEntry),
)
def test_any_values_load_or_are_refused_with_advice(files, top, system, evaluator, options, rule):
    config = VALUES | {"dataset": "cases.jsonl", "evaluators": [evaluator]}
    config |= {"system": VALUES["system"] | system} | top
    policy = {"rules": [{"id": "r", "metric": "x", "min": 0.5} | rule]} | options
    problems = []
    try:
        files.load(config=yaml.safe_dump(config), policy=yaml.safe_dump(policy))
    except ConfigError as error:
        problems = error.problems
    assert [problem for problem in problems if not (problem.file and problem.suggestion)] == []


def test_k_cannot_exceed_the_replicates(files):
    files.write("cases.jsonl", ROW)
    metrics = "[{id: steady, type: pass_all_k, source: right, k: 3}]"
    path = files.write("oloproof.yaml", config_text(replicates="2", metrics=metrics))
    [problem] = refusal(load_config, path, Settings())
    assert (problem.key, problem.message) == (
        "metrics[0].k",
        "needs 3 trials of each case, but the run has 2",
    )
