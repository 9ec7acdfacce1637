"""What the user wrote is never ignored or used unfilled, and only the final answer is scored."""

import unicodedata

import pytest

import oloproof
from oloproof import evaluators
from oloproof_runner.engine.setup import RunSetup
from support.judges import PASS, completion, part, prompt_of, rubric_judge
from support.server import Server
from support.workdir import NO_WORSE, RIGHT, rows

NO_FAILURES = {"id": "none", "metric": "right", "max_failures": 0}
NO_REFUSAL = {"type": "regex", "criterion": "right", "pattern": "sorry", "pass_if": "no_match"}


def recorded(workdir, evaluator, output, expected=None, count=1, artifacts=lambda n: {}):
    """A project whose every case has this output, under a rule that allows no failure."""
    system = {"name": "app", "recorded": "answers.jsonl", "records": ["agent_trajectory/v1"]}
    cases = [{"id": n, "input": n, "expected": expected} for n in range(count)]
    workdir.project(cases, system=system, evaluators=[{"criterion": "right", **evaluator}])
    answers = [
        {"case_id": n, "input": n, "output": output, "artifacts": artifacts(n)}
        for n in range(count)
    ]
    workdir.write("answers.jsonl", answers)
    workdir.policy(NO_FAILURES, require_validated_evaluators=False)
    return workdir


def line_of(workdir, text):
    lines = (workdir.path / "oloproof.yaml").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize(
    ("key", "value", "written"),
    [
        ("body", {"turns": "{{ input.q | dump }}"}, "{{ input.q | dump }}"),
        ("body", {"model": "${UNSET_MODEL}"}, "UNSET_MODEL"),
        ("headers", {"X-Hint": "{{expected.answer}}"}, "{{expected.answer}}"),
        ("version", "${UNSET_SHA}", "UNSET_SHA"),
    ],
)
def test_a_system_is_not_called_with_a_placeholder_unfilled(workdir, key, value, written):
    with Server(lambda call: "fine") as server:
        system = {"name": "app", "version": "1", "http": {"url": server.url, key: value}}
        workdir.project(rows(30), system=system, evaluators=[NO_REFUSAL])
        done = workdir.cli("gate")
    assert (done.code, server.calls) == (2, [])
    assert f"oloproof.yaml:{line_of(workdir, written)}:" in done.err
    assert written in done.err


def test_a_judge_is_not_asked_with_a_placeholder_unfilled(workdir):
    with Server(lambda call: completion(PASS)) as server:
        judge = rubric_judge(server.url, criterion="right", rubric_text="Be {{metadata.tone}}.")
        done = recorded(workdir, judge, "a").cli("gate")
    assert (done.code, server.calls) == (2, [])
    assert "cases.jsonl:1: metadata.tone: case '0' lacks this field" in done.err


def test_other_braces_reach_the_system_and_the_judge_as_text(workdir):
    text = 'Write {"a": {"b": 1}}, {name} or {{ two words }}, for $5. '
    raw = "{% raw %}{{input.q}} ${HOME}{% endraw %}"
    with Server(lambda call: "fine" if call.path == "/" else completion(PASS)) as server:
        http = {"url": server.url, "body": {"text": f"{text}{raw} {{{{input.q}}}}"}}
        judge = rubric_judge(server.url, rubric_text=f"{text}{{{{name}}}} {raw}")
        system = {"name": "app", "version": "1", "http": http}
        workdir.project(rows(1), system=system, evaluators=[NO_REFUSAL, judge])
        workdir.policy(NO_FAILURES)
        assert workdir.cli("gate").code == 0
    asked, judged = server.calls
    assert asked.json == {"text": text + "{{input.q}} ${HOME} 0"}
    assert f"Rubric:\n{text}" + "{{name}} {{input.q}} ${HOME}\n" in prompt_of(judged)


@pytest.mark.parametrize(
    ("declared", "options"),
    [
        ({"version": "${GITHUB_SHA}"}, {}),
        ({"config": {"model": "${MODEL}"}}, {}),
        ({}, {"canary": "${CANARY}"}),
    ],
)
def test_the_sdk_refuses_a_variable_that_nothing_fills(tmp_path, declared, options):
    app = oloproof.system(**declared)(lambda case: "a")
    evaluator = evaluators.CanaryAbsent(criterion="c", **{"canary": "x"} | options)
    with pytest.raises(oloproof.ConfigError, match=r"\$\{"):
        oloproof.evaluate(system=app, dataset=rows(1), evaluators=[evaluator], store=tmp_path)


@pytest.mark.parametrize("name", ["answer", "ground_truth"])
def test_rows_whose_expected_value_has_another_name_are_refused(workdir, name):
    others = [{"input": {"q": n}, name: {"answer": -1}} for n in range(999)]
    workdir.project(rows(1) + others).policy(NO_FAILURES)
    done = workdir.cli("gate")
    assert done.code == 2
    assert done.err.count(f"cases.jsonl:2: {name}: ") == done.err.count("cases.jsonl") == 1


@pytest.mark.parametrize("dataset", ["cases.jsonl", "cases.csv"])
def test_a_group_in_camel_case_is_a_group(workdir, dataset):
    workdir.project([row | {"groupId": n % 3} for n, row in enumerate(rows(30))], dataset=dataset)
    lines = "".join(f"{n},{n},{n % 3}\n" for n in range(30))
    workdir.write("cases.csv", f"input.q,expected.answer,groupId\n{lines}")
    done = workdir.cli("gate", "--json")
    assert done.code == 4
    assert done.json["decisions"][0]["reasons"] == ["approximate_method_not_permitted"]


def test_a_spreadsheets_error_is_not_blamed_on_the_change(workdir):
    workdir.project([], dataset="cases.csv").policy(NO_FAILURES)
    workdir.write("cases.csv", "input.q,expected.answer\na,a\nb,#N/A\n")
    done = workdir.cli("gate")
    assert done.code == 2
    assert "cases.csv:3: expected.answer: " in done.err


def schema(**keywords):
    return {"type": "json_schema", "schema": keywords}


NFD = unicodedata.normalize("NFD", "Zürich")
THOUGHT = "<think>Lisbon?</think>Madrid"


@pytest.mark.parametrize(
    ("evaluator", "output", "expected", "code"),
    [
        pytest.param(schema(type="object", requried=["a"]), {}, None, 2, id="misspelt keyword"),
        pytest.param(schema(type="string", format="date"), "soon", None, 1, id="format"),
        pytest.param({"type": "contains"}, "The total is 710.", 10, 1, id="longer number"),
        pytest.param({"type": "exact_match"}, "Zürich", NFD, 0, id="unicode equal"),
        pytest.param({"type": "contains"}, f"In {NFD}.", "Zürich", 0, id="unicode contained"),
        pytest.param({"type": "contains"}, THOUGHT, "Lisbon", 1, id="reasoning earns no pass"),
        pytest.param({"type": "exact_match"}, THOUGHT, "Madrid", 0, id="reasoning is no mismatch"),
        pytest.param(NO_REFUSAL, "<think>Lisbon?", None, 3, id="unclosed reasoning"),
    ],
)
def test_the_gate_exits_by_what_was_meant(workdir, evaluator, output, expected, code):
    assert recorded(workdir, evaluator, output, expected).cli("gate").code == code


def test_a_schema_for_maps_passes_no_text(workdir):
    done = recorded(workdir, schema(required=["a"]), '{"b": 1}').cli("gate")
    assert done.code == 3
    assert "output_is_text" in done.out
    assert "the output is a text" in workdir.cli("inspect", "latest", "--case", "0").out


def test_a_judge_is_shown_the_answer_without_the_reasoning(workdir):
    with Server(lambda call: completion(PASS)) as server:
        judge = rubric_judge(server.url, criterion="right")
        assert recorded(workdir, judge, {"text": THOUGHT}).cli("gate").code == 0
        assert recorded(workdir, judge, "<think>Lisbon?").cli("gate").code == 3
    assert [part(call, "Output") for call in server.calls] == [{"text": "Madrid"}]


@pytest.mark.parametrize(("output", "code"), [(THOUGHT, 2), ("Madrid", 3)])
def test_verdicts_on_reasoning_are_not_compared_with_verdicts_on_answers(workdir, output, code):
    describe = RunSetup.describe_run

    def as_format_1(setup):
        return describe(setup).model_copy(update={"scores_final_answers": False})

    with Server(lambda call: completion(PASS)) as server:
        recorded(workdir, rubric_judge(server.url, criterion="right"), output)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(RunSetup, "describe_run", as_format_1)
            workdir.cli("run")
        workdir.cli("run")
    workdir.policy(NO_WORSE, require_validated_evaluators=False)
    assert workdir.cli("compare", "latest", "latest~1").code == code


@pytest.mark.parametrize(
    ("kind", "output", "expected", "code"),
    [
        ("exact_match", "Zürich", "Zürich", 0),
        ("contains", "It is 10.", "10", 0),
        ("exact_match", THOUGHT, "Madrid", 2),
        ("exact_match", "Zu\u0308rich", "Zürich", 2),
        ("contains", "710", 10, 2),
    ],
)
def test_a_baseline_of_format_1_serves_unless_its_cases_are_read_differently(
    workdir, kind, output, expected, code
):
    describe = RunSetup.describe_run

    def as_format_1(setup):
        return describe(setup).model_copy(update={"scores_final_answers": False})

    cases = [{"id": f"c{n}", "input": n, "expected": expected} for n in range(40)]
    app = f"def answer(case):\n    return {output!r}\n"
    workdir.project(cases, app=app, evaluators=[{"type": kind, "criterion": "right"}])
    workdir.policy(NO_WORSE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunSetup, "describe_run", as_format_1)
        workdir.cli("run")
    assert workdir.cli("gate", "--baseline", "latest").code == code


def test_a_classifier_is_sent_the_answer_without_the_reasoning(workdir):
    def serve(call):
        return {"model_id": "m"} if call.path == "/info" else [{"label": "ok", "score": 1}]

    with Server(serve) as server:
        options = {"model": "m", "base_url": server.url, "label": "ok", "min_score": 0.5}
        assert (
            recorded(workdir, {"type": "model_classifier", **options}, THOUGHT).cli("gate").code
            == 0
        )
    assert server.calls[-1].json["inputs"] == "Madrid"


def test_a_python_evaluator_reads_the_answer_and_can_read_the_reasoning(tmp_path):
    seen = []

    def note(case):
        seen.append((case.output, case.execution.output))
        return True

    oloproof.evaluate(system=lambda _: THOUGHT, dataset=rows(1), evaluators=[note], store=tmp_path)
    assert seen == [("Madrid", THOUGHT)]


def test_an_agent_does_not_choose_the_cases_that_it_is_checked_on(workdir):
    def artifacts(n):
        checks = [{"name": "authorised", "passed": True}] if n < 20 else []
        steps = [{"index": 1, "kind": "final"}]
        return {"agent_trajectory/v1": {"steps": steps, "constraints": checks}}

    evaluator = {"type": "agent_constraints_satisfied", "constraints": ["authorised"]}
    done = recorded(workdir, evaluator, "a", count=100, artifacts=artifacts).cli("gate", "--json")
    assert done.code == 3
    counts = {"observed": 20, "eligible": 100, "missing": 80, "excluded": 0}
    assert done.json["decisions"][0]["cases"] == counts


def test_a_warning_quotes_a_case_only_where_content_may_be_shown(workdir):
    cases = [
        row | {"metadata": {"who": who}} for row, who in zip(rows(2), ["Ada", "ADA"], strict=True)
    ]
    done = workdir.project(cases, evaluators=[RIGHT], slices=["metadata.who"]).cli("run")
    assert "cases.jsonl:2: metadata.who: " in done.err
    assert "ADA" not in done.err
