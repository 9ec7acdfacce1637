from typing import Literal

import pytest

from oloproof_runner.engine.staleness import config_digest
from oloproof_runner.errors import ConfigError
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.evaluators.registry import EVALUATOR_TYPES
from oloproof_runner.evaluators.text import Contains, Regex
from oloproof_runner.values import env_variables
from support.config_files import config_text, places

MANY_MISTAKES = """\
project: demo
dataset: cases.jsonl
system:
  name: bot
  version: 1
  http:
    url: localhost:8000
    metod: GET
evaluators:
  - type: exact_match
    criterion: right
  - type: regex
    criterion: polite
    pattern: "("
  - {type: json_schema, criterion: right, schema: absent.json}
slices: [lang]
replicates: 0
"""


def test_the_mistakes_of_all_three_files_come_together(files):
    problems = files.problems(
        config=MANY_MISTAKES,
        policy="warn_on: [FAIL]\nrules:\n- {id: a, metric: right, min: 80}\n- {id: b, metric: x}\n",
        rows='{"input": 1}\n{"id": 2}\nnot json\n',
    )
    assert places(problems) == [
        ("oloproof.yaml", 5, "system.version"),
        ("oloproof.yaml", 7, "system.http.url"),
        ("oloproof.yaml", 8, "system.http.metod"),
        ("oloproof.yaml", 14, "evaluators[1].pattern"),
        ("oloproof.yaml", 15, "evaluators[2].schema"),
        ("oloproof.yaml", 15, "evaluators[2].criterion"),
        ("oloproof.yaml", 16, "slices[0]"),
        ("oloproof.yaml", 17, "replicates"),
        ("release.yaml", 1, "warn_on"),
        ("release.yaml", 3, "rules[0].min"),
        ("release.yaml", 4, "rules[1]"),
        ("cases.jsonl", 2, "input"),
        ("cases.jsonl", 3, None),
    ]
    assert all(problem.suggestion for problem in problems)


def http(more="", url="http://127.0.0.1:1"):
    return f"{{name: bot, version: v1, http: {{url: '{url}', {more}}}}}"


def bot(more):
    return f"{{name: bot, callable: 'app:f', {more}}}"


def metric(more):
    return f"[{{id: m, {more}}}]"


@pytest.mark.parametrize(
    ("section", "text", "key", "words"),
    [
        ("version", "2", "", "Write 1"),
        ("version", "'1'", "", "Remove the quotes"),
        ("replicate", "2", "", "Did you mean 'replicates'?"),
        ("Replicates", "2", "", "Did you mean 'replicates'?"),
        ("suite_role", "dev", "", "not supported"),
        ("project", "", "", "has no value"),
        ("project", "''", "", "is empty"),
        ("concurrency", "8", "", "keys like system, judge"),
        ("concurrency", "{system:4}", ".system:4", "space after the colon"),
        ("budget", "{}", "", "at least one of"),
        ("egress", "[raw_output]", "[0]", "Did you mean 'raw_outputs'?"),
        ("egress", "raw_outputs", "", "must be a list"),
        ("slices", "[metadata.a, metadata.a]", "[1]", "listed twice"),
        ("system", "{name: bot}", "", "exactly one of"),
        ("system", "{callable: 'app:f'}", ".name", "is required"),
        ("system", "{name: bot, calable: 'app:f'}", ".calable", "Did you mean 'callable'?"),
        ("system", "{name: bot, callable: app.py}", ".callable", "module:name"),
        ("system", "{name: bot, recorded: case.jsonl}", ".recorded", "Did you mean 'cases.jsonl'?"),
        ("system", "{name: bot, http: {url: 'http://127.0.0.1'}}", "", "needs a version"),
        ("system", bot("held: true"), ".held", "not supported"),
        ("system", bot("code_paths: ['*.jsonl', '*.py']"), ".code_paths[1]", "matches no file"),
        ("system", http("method: post"), ".http.method", "Did you mean 'POST'?"),
        ("system", http(url="http://127.0.0.1:port"), ".http.url", "not an HTTP URL"),
        ("system", http(url="http://{{input.host}}/"), ".http.url", "may not choose the host"),
        ("system", http("headers: {'X Key': a}"), ".http.headers.X Key", "not a valid header name"),
        (
            "system",
            http("headers: {K: '${A:-b}'}"),
            ".http.headers.K",
            "without a valid variable name",
        ),
        ("system", http('headers: {K: "a\\nb"}'), ".http.headers.K", "line break"),
        ("system", http("headers: {K: a, k: b}"), ".http.headers", "letter case"),
        ("system", http("body: '{{expected.answer}}'"), ".http.body", "never sees `expected`"),
        ("system", http("output_path: a..b"), ".http.output_path", "empty part"),
        ("evaluators", "[]", "", "is empty"),
        ("evaluators", "[exact_match]", "[0]", "must be a map"),
        ("evaluators", "[{criterion: c}]", "[0].type", "is required"),
        ("evaluators", "[{type: exactmatch}]", "[0].type", "Did you mean 'exact_match'?"),
        ("evaluators", "[{type: media_check}]", "[0].type", "not supported"),
        (
            "evaluators",
            "[{type: contains, criterion: c, field: answer, media: a}]",
            "[0].media",
            "not supported",
        ),
        ("evaluators", "[{type: episode_return}]", "[0].type", "not supported"),
        ("evaluators", "[{type: contains, criterium: c}]", "[0].criterium", "'criterion'?"),
        (
            "evaluators",
            "[{type: exact_match, criterion: 'measured:x'}]",
            "[0].criterion",
            "reserved",
        ),
        ("evaluators", "[{type: json_schema, criterion: c, schema: [1]}]", "[0].schema", "a map"),
        ("metrics", metric("type: human_score"), "[0].type", "not supported"),
        ("metrics", metric("type: cost_per_accepted"), "[0].type", "not supported"),
        ("metrics", "[{id: right, type: cost}]", "[0].id", "already names evaluators[0]"),
        ("metrics", metric("type: every_replicate, criterion: rite"), "[0].criterion", "'right'?"),
        (
            "metrics",
            metric("type: every_criterion, criteria: [right, x]"),
            "[0].criteria[1]",
            "'x'",
        ),
        (
            "metrics",
            metric("type: ranking, criterion: right, statistic: roc_auc"),
            "[0].criterion",
            "predictive_ranking",
        ),
        (
            "metrics",
            metric("type: quantile, source: latency_ms, quantile: 95"),
            "[0].quantile",
            "write 0.95",
        ),
    ],
)
def test_one_mistake_gives_one_problem(files, section, text, key, words):
    problem = files.problem(**{section: text})
    line = config_text(**{section: text}).splitlines().index(f"{section}: {text}") + 1
    assert places([problem]) == [("oloproof.yaml", line, section + key)]
    assert words in str(problem)


def test_an_absent_dataset_points_at_its_key(files):
    problem = files.problem(config=config_text(dataset="case.jsonl"))
    assert (problem.line, problem.suggestion) == (2, "Did you mean 'cases.jsonl'?")


def test_a_rate_of_criteria_refuses_scores(files):
    problem = files.problem(
        evaluators="[{type: predictive_brier, criterion: b}]",
        metrics=metric("type: every_criterion, criteria: [b]"),
        rows='{"input": 1}',
    )
    assert "gives scores" in problem.message


def test_an_undeclared_artifact_is_refused(files):
    canary = "[{type: canary_absent, criterion: c, canary: x, tool_calls: true}]"
    assert "agent_trajectory/v1" in files.problem(system=http(), evaluators=canary).message
    assert files.load(system=http("artifacts: {agent_trajectory/v1: t}"), evaluators=canary).cases


def test_rows_are_checked_against_evaluators_and_the_body(files):
    problems = files.problems(
        system=http("body: {text: 'Q: {{input.q}}'}"),
        evaluators="[{type: contains, criterion: c}]",
        rows='{"input": {"q": 1}, "expected": ["a"]}\n{"input": {"Q": 1}, "expected": "a"}\n',
    )
    assert places(problems) == [("cases.jsonl", 1, "expected"), ("cases.jsonl", 2, "input.q")]


def test_parts_that_no_case_feeds_are_warned_of(files):
    loaded = files.load(
        evaluators="[{type: contains, criterion: a, field: x}, {type: contains, criterion: b}]",
        slices="[metadata.lang, metadata.lnag]",
        rows='{"input": 1}\n{"input": 2, "expected": "y", "metadata": {"lang": "en"}}\n',
    )
    assert [warning.key for warning in loaded.warnings] == ["evaluators[0]", "slices[1]"]


def test_the_predictive_section_gives_defaults(files):
    evaluators = files.load(
        predictive="{label_field: y, score_field: p, expected_field: t, positive: cat}",
        evaluators="\n- {type: predictive_recall, criterion: r}"
        "\n- {type: predictive_brier, criterion: b, expected_field: label}",
        rows='{"input": 1}',
    ).config.evaluators
    assert [(e.field, e.expected_field, e.positive) for e in evaluators] == [
        ("y", "t", "cat"),
        ("p", "label", "cat"),
    ]


def test_a_schema_file_is_read_from_the_projects_folder(files):
    files.write("shape.json", '{"type": "object"}')
    loaded = files.load(evaluators="[{type: json_schema, criterion: c, schema: shape.json}]")
    assert loaded.config.evaluators[0].definition == {"type": "object"}


@pytest.mark.parametrize(
    "value",
    [
        "{fingerprint: 'sha256:ab', keyed: [artifacts], previous: ['sha256:cd']}",
        "{fingerprint: 0123, rotated: no}",
        "'${EXPORT_KEY}'",
    ],
)
def test_any_export_key_is_accepted_and_is_in_no_dump_or_digest(files, value):
    plain, keyed = files.load().config, files.load(export_key=value).config
    assert keyed.model_dump(exclude_unset=True) == plain.model_dump(exclude_unset=True)
    assert config_digest(keyed) == config_digest(plain)


class Either(Evaluator):
    type: Literal["either"] = "either"
    then: Regex | Contains


def test_a_registered_type_needs_nothing_else(files, monkeypatch):
    monkeypatch.setitem(EVALUATOR_TYPES, "either", Either)
    entry = "[{{type: either, criterion: c, then: {{type: regex, criterion: d, {}: no}}}}]".format
    assert files.load(evaluators=entry("pattern")).config.evaluators[0].then.pattern == "no"
    problem = files.problem(evaluators=entry("patern"))
    assert problem.key == "evaluators[0].then.patern"
    assert problem.suggestion == "Did you mean 'pattern'?"


def test_unset_variables_are_reported_only_to_commands_that_call(files):
    system = http("headers: {Authorization: 'Bearer ${KEY}'}")
    problem = files.problem(system=system, environ={})
    assert problem.key == "system.http.headers.Authorization"
    assert "KEY is not set" in problem.message
    assert files.load(system=system).cases
    assert (
        "hunter2"
        not in files.load(system=system, environ={"KEY": "hunter2"}).config.model_dump_json()
    )


def test_variables_are_expanded_once():
    assert env_variables.variables("${A}:${B}:${A} $C") == ["A", "B"]
    assert env_variables.expand("${A}:${B} $C", {"A": "${B}", "B": r"\1"}) == r"${B}:\1 $C"


def test_unset_and_empty_variables_are_refused_together():
    with pytest.raises(ConfigError) as refusal:
        env_variables.expand("${A}${B}${C}", {"A": "hunter2", "B": ""})
    assert [problem.message for problem in refusal.value.problems] == [
        "the environment variable B is empty",
        "the environment variable C is not set",
    ]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *((name, None) for name in ("bleu", "accuracy", "not_contains", "predictive_f1")),
        *(("regexp", "regex"), ("Exact-Match", "exact_match"), ("rubric", "rubric_judge")),
    ],
)
def test_only_a_misspelled_type_gets_a_suggestion(files, written, meant):
    advice = files.problem(evaluators=f"[{{type: {written}, criterion: c}}]").suggestion
    assert advice == f"Did you mean {meant!r}?" if meant else "use `type: python`" in advice


def test_a_list_of_values_is_not_taken_for_text_without_quotes(files):
    problem = files.problem(config=config_text(project="[a, b]"))
    assert (problem.message, problem.suggestion) == (
        "must be one string, not a list",
        "Give one value.",
    )
