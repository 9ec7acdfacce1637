"""A row's `assert`: what it may say, and how its checks become one result."""

import asyncio
import csv
import json
from contextlib import closing
from pathlib import Path

import pytest

from oloproof.bundles import rows as bundle_rows
from oloproof.bundles.format import FORMAT_VERSION
from oloproof.evaluators import Assertions
from oloproof.gate.terms_diff import project_changes
from oloproof.workspace.jobs import restrictions
from oloproof_runner.config.pairing import pair_key_under
from oloproof_runner.config.project import build_project
from oloproof_runner.dataset.suite import as_row
from oloproof_runner.egress import Egress
from oloproof_runner.engine.setup import case_records
from oloproof_runner.engine.tool_calls import aware_of_tool_calls
from oloproof_runner.errors import ConfigError
from oloproof_runner.evaluators.assertions import with_each_assertion
from oloproof_runner.evaluators.judges.base import judge_variables
from oloproof_runner.evaluators.row_options import ROW_OPTIONS, keys_of, row_types
from oloproof_runner.settings import Settings
from oloproof_runner.store import CaseResult
from support.judges import FAIL, PASS, completion, endpoint, part, prompt_of
from support.providers.embeddings import Embeddings
from support.server import Server, reply
from support.systems import case_of, environment_for

OK = {"type": "assertions", "criterion": "ok"}
LOCAL = "http://127.0.0.1:9"
JUDGED = OK | {"judge": endpoint(LOCAL)}
REFUND = {"type": "contains", "value": "refund"}
UNREADABLE = {"type": "contains", "value": "x", "field": "absent"}
PRIVATE = "a private remark"


def rubric(text="Is polite.", **options):
    return {"type": "rubric_judge", "rubric_text": text, **options}


def project(*assertions, evaluator=JUDGED, rows=None, root=Path(), **keys):
    system = {"name": "s", "version": "1", "http": {"url": LOCAL}}
    config = {"project": "p", "system": system, "evaluators": [evaluator], **keys}
    if rows is None and "dataset" not in keys:
        rows = [{"id": "a", "input": {"q": "hi"}, "assert": list(assertions)}]
    return build_project(root, config, rows, None, Settings())


def problem(*assertions, **options):
    with pytest.raises(ConfigError) as raised:
        project(*assertions, **options)
    [found] = raised.value.problems
    return found


def judge(
    assertions,
    output,
    *,
    url=None,
    key=None,
    embeddings=None,
    artifacts=None,
    adapt=None,
    **environment,
):
    async def run():
        async with environment_for(**environment) as ready:
            model = url and endpoint(url, api_key_env=key)
            evaluator = Assertions(criterion="ok", judge=model, embeddings=embeddings)
            prepared = await evaluator.prepare(ready)
            case = case_of(output, artifacts=artifacts, assertions=assertions)
            return await (with_each_assertion(prepared, adapt) if adapt else prepared).judge(case)

    return asyncio.run(run())


def by_rubric(call):
    """Applies a rubric that is one word: `yes`, `no` or `broken`."""
    word = prompt_of(call).partition("Rubric:\n")[2].split()[0]
    if word == "broken":
        return reply(500)
    usage = {"prompt_tokens": 10, "completion_tokens": 2}
    return completion(PASS if word == "yes" else FAIL, usage=usage)(call)


@pytest.mark.parametrize(
    ("item", "key", "says"),
    [
        ({}, ".type", "is required"),
        ({"type": "contians"}, ".type", "Did you mean 'contains'"),
        ({"type": PRIVATE}, ".type", "Choose from"),
        ({"type": "llm-rubric", "value": PRIVATE}, ".type", '"rubric_judge"'),
        ({"type": "not-contains", "value": PRIVATE}, ".type", '"no_match"'),
        ({"type": "python", "function": "os:system"}, ".type", "cannot name code"),
        ({"type": "cascade"}, ".type", "not allowed in a row"),
        ({"type": "assertions"}, ".type", "not allowed in a row"),
        ({"type": "contains", "vlaue": PRIVATE}, ".vlaue", "Did you mean 'value'"),
        ({"type": "contains", PRIVATE: 1}, "", "unknown key"),
        ({"type": "regex", "value": PRIVATE}, ".value", "Did you mean 'pattern'"),
        ({"type": "regex"}, ".pattern", "is required"),
        ({"type": "regex", "pattern": f"(?P<{PRIVATE}>)"}, ".pattern", "not a regular expression"),
        ({"type": "regex", "pattern": "a", "pass_if": PRIVATE}, ".pass_if", "not valid"),
        ({"type": "regex", "pattern": [PRIVATE]}, ".pattern", "must be one string"),
        ({"type": "contains"}, "", "nothing to check"),
        ({"type": "mrr"}, "", "gives a score"),
        ({"type": "rouge", "value": PRIVATE}, "", "Add a threshold"),
        ({"type": "similarity", "value": PRIVATE}, ".type", "Add `embeddings:"),
        ({"type": "agent_max_steps", "max_steps": 3}, "", "does not declare"),
        ({"type": "json_schema", "schema": "schema.json"}, ".schema", "cannot name a file"),
        ({"type": "json_schema", "schema": {"$ref": f"{LOCAL}/s"}}, ".schema", "not valid"),
        ({"type": "json_schema", "schema": {"$dynamicRef": f"{LOCAL}/s"}}, ".schema", "not valid"),
        (rubric("file://rubric.txt"), ".rubric_text", "cannot name a file"),
        (REFUND | {"metric": PRIVATE}, ".metric", "`criterion` names the metric"),
        ({"type": "latency", "threshold": 9}, ".type", "latency_ms"),
        ({"type": "rubric_judge", "rubric_file": ".env"}, ".rubric_file", "not allowed"),
        *(
            (rubric(**{key: PRIVATE}), f".{key}", "under the evaluator's `judge:`")
            for key in ("base_url", "api_key_env", "provider", "model", "headers", "function")
        ),
        (rubric("Says ${OPENAI_API_KEY}."), ".rubric_text", "not filled"),
        (rubric("Like {{file:.env}}."), ".rubric_text", "not filled"),
        (rubric("Answers {{q}}."), ".rubric_text", "not filled"),
        (rubric("Answers {{input.question}}."), ".rubric_text", "the row lacks"),
        ({"type": "contains", "value": "{{input.q}}"}, ".value", "not filled"),
    ],
)
def test_a_bad_assertion_is_refused_with_its_place_and_without_its_content(item, key, says):
    found = problem(REFUND, item)
    assert (found.line, found.key) == (1, f"assert[1]{key}")
    assert says in str(found)
    assert PRIVATE not in str(found)


def test_every_option_of_a_plain_check_is_allowed_in_a_row_or_left_out_on_purpose():
    plain = (cls for cls in row_types().values() if not cls.calls_model)
    left_out = {key for cls in plain for key in keys_of(cls)} - ROW_OPTIONS
    assert left_out == {"criterion", "on_execution_error"}


def test_rows_and_their_evaluator_need_each_other():
    regex = {"type": "regex", "criterion": "r", "pattern": "a"}
    assert "no evaluator applies" in problem(REFUND, evaluator=regex).message
    assert "has an `assert`" in problem(evaluator=OK).message
    misnamed = [{"input": 1, "assert": [REFUND]}, {"input": 2, "asserts": [REFUND]}]
    assert problem(rows=misnamed).key == "asserts"
    assert "names none" in problem(rubric(), evaluator=OK).message


def test_a_models_key_on_the_evaluator_is_sent_to_its_map():
    found = problem(REFUND, evaluator=OK | {"model": "m"})
    assert found.suggestion == "Put it under judge or embeddings, as in `judge: {model: ...}`."


def test_a_csv_cell_gives_the_same_assertions_and_says_when_it_is_no_json(tmp_path):
    def load(cell):
        with (tmp_path / "c.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("input", "Assert"), ("a", cell), ("b", "")])
        return project(root=tmp_path, dataset="c.csv")

    with closing(load(json.dumps([REFUND])).suite) as suite:
        assert [row.assertions for row in suite] == [[REFUND], []]
    with pytest.raises(ConfigError, match=r"c.csv:2: assert: is text, but not JSON"):
        load("contains: refund")


def test_an_edited_assertion_makes_another_case_which_survives_a_bundle_and_a_request():
    old, new = project(REFUND), project(REFUND | {"value": "return"})
    with closing(old.suite), closing(new.suite):
        pair_key = pair_key_under(old.config)
        assert pair_key(old.suite[0]) != pair_key(new.suite[0])
        assert project_changes(new, old).edited_cases.first_ids == ["a"]
        with closing(project(rows=[as_row(old.suite[0])]).suite) as sent:
            assert sent.digest == old.suite.digest
        result = CaseResult(next(case_records(old)), 0, None, {})
    whole = bundle_rows.encode(result, [Egress.RAW_INPUTS])
    assert bundle_rows.decode(whole, FORMAT_VERSION).scenario.assertions == [REFUND]
    assert "refund" not in json.dumps(bundle_rows.encode(result, []))


def test_the_guards_on_a_judge_see_the_evaluators_model():
    judge = endpoint(LOCAL, api_key_env="JUDGE_KEY", headers={"x-key": "${GATEWAY_KEY}"})
    loaded = project(rubric(), evaluator=OK | {"judge": judge})
    loaded.suite.close()
    assert judge_variables(loaded.config.evaluators) == ["JUDGE_KEY", "GATEWAY_KEY"]
    [_, found] = restrictions.destinations(loaded.config)
    assert (found.key, found.origin) == ("evaluators[0].judge.base_url", LOCAL)
    assert restrictions.models_to_price(loaded.config) == {"m"}
    in_python = {"provider": "python", "model": "m", "function": "app:judge"}
    config = loaded.config.model_copy(
        update={"evaluators": [Assertions(criterion="ok", judge=in_python)]}
    )
    with pytest.raises(ConfigError, match="a job runs no Python"):
        restrictions.check_job_config(config)


def test_one_failure_decides_and_an_error_alone_does_not():
    assert judge([REFUND, {"type": "regex", "pattern": "^A"}], "A refund").passed is True
    failure = judge([UNREADABLE, REFUND, {"type": "regex", "pattern": "^A"}], "No")
    assert failure.passed is False
    assert failure.explanation.startswith("assert[1] (contains): ")
    assert "; assert[2] (regex): " in failure.explanation
    error = judge([REFUND, UNREADABLE], "A refund")
    assert (error.passed, error.reason) == (None, "field_absent")


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        ({"type": "contains"}, "assertion_not_applicable"),
        ({"type": "python", "function": "os:system"}, "assertion_invalid"),
        (rubric(**endpoint(LOCAL)), "assertion_invalid"),
        ({"type": "regex", "pattern": "(a+)+$"}, "evaluator_timeout"),
    ],
)
def test_a_check_that_cannot_run_leaves_the_case_missing(item, reason):
    found = judge([item], "a" * 40 + "!", settings={"evaluator_timeout_s": 0.1})
    assert (found.passed, found.reason) == (None, reason)


def test_a_near_miss_is_passed_on_only_if_nothing_else_is_wrong():
    nearly = {"type": "exact_match", "value": "paris"}
    assert judge([nearly], "Paris").near_miss == "letter_case"
    assert judge([nearly, REFUND], "Paris").near_miss is None


def test_a_tool_call_is_judged_only_by_the_assertions_that_read_it():
    steps = [{"index": 1, "kind": "tool_call", "tool_name": "search"}]
    options = {
        "artifacts": {"agent_trajectory/v1": [{"steps": steps}]},
        "adapt": aware_of_tool_calls,
    }
    called = {"type": "agent_tool_called", "tool_name": "search"}
    assert judge([called], None, **options).passed is True
    absent = {"type": "regex", "pattern": "sorry", "pass_if": "no_match"}
    assert judge([called, absent], None, **options).reason == "tool_call"


def test_judges_run_last_and_only_until_something_fails():
    with Server(by_rubric) as server:
        plain = judge([rubric("yes"), REFUND], "No", url=server.url)
        assert (plain.passed, plain.served_model, len(server.calls)) == (False, None, 0)
        words = "yes", "no", "yes"
        found = judge([*map(rubric, words), REFUND], "A refund", url=server.url)
        assert (found.passed, found.served_model, len(server.calls)) == (False, "m-1", 2)
        assert (found.input_tokens, found.output_tokens) == (20, 4)
        assert found.rationale == "assert[1] (rubric_judge): no date"
        assert "no date" not in found.explanation
        assert judge([rubric("broken"), rubric("no")], "x", url=server.url).passed is False
        assert judge([rubric("broken"), rubric("yes")], "x", url=server.url).passed is None


def test_a_plain_check_sees_a_leaked_secret_and_a_judge_does_not():
    secret = "sk-leaked-0123456789abcdef"
    with Server(by_rubric) as server:
        options = {"url": server.url, "variables": {"JUDGE_KEY": secret}, "key": "JUDGE_KEY"}
        no_key = {"type": "regex", "pattern": "sk-", "pass_if": "no_match"}
        assert judge([no_key, rubric("yes")], secret, **options).passed is False
        assert judge([rubric("yes")], secret, **options).passed is True
        assert part(server.calls[0], "Output") == "[secret]"


def test_similarity_takes_its_model_from_the_evaluator():
    similar = {"type": "similarity", "value": "aab", "threshold": 0.9}
    with Embeddings() as api:
        options = {"embeddings": api.options(), "variables": api.variables}
        assert judge([similar], "aba", **options).passed is True
        found = judge([similar], "zzz", **options)
    assert (found.passed, found.score, bool(found.served_model)) == (False, None, True)


def test_a_function_must_declare_the_artifacts_once_it_is_imported():
    steps = {"type": "agent_max_steps", "max_steps": 3}
    loaded = project(REFUND, steps, system={"name": "s", "callable": "app:answer"})
    with closing(loaded.suite), pytest.raises(ConfigError, match=r"assert\[1\]: case 'a': reads"):
        loaded.recheck(loaded.config)
