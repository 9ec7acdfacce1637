"""A placeholder is filled or refused, and other braces are text."""

import json

import pytest

from oloproof_runner.config.project import load_system
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import Settings
from support.config_files import config_text
from support.judges import build, probability_judge, rubric_judge

URL = "http://127.0.0.1:9"


def http(**keys):
    return {"system": json.dumps({"name": "bot", "version": "1", "http": {"url": URL, **keys}})}


def evaluator(entry):
    return {"evaluators": json.dumps([{"criterion": "c", **entry}])}


def rubric(text):
    return evaluator(rubric_judge(URL, rubric_text=text))


def system(**keys):
    return {"system": json.dumps({"name": "bot", "callable": "app:answer", **keys})}


@pytest.mark.parametrize(
    "text",
    [
        "{{input.q|tojson}}",
        '{{ input["q"] }}',
        "{{ input.q | default({}) }}",
        "{{ toJson input.q }}",
        "{{.input.q}}",
        "{{input..q}}",
        "Ask {{input.q}",
        "{{ expected.answer }}",
        "{{q}}",
        "{{#each turns}}",
        "{% for turn in input.q %}",
        "{% raw %} never closed",
        "Answer {input.q}.",
        "{input}",
        "${input.q}",
        "${MODEL:-small}",
        "${{ env.MODEL }}",
        "$MODEL",
    ],
)
def test_a_body_refuses_what_it_would_not_fill(files, text):
    problem = files.problem(**http(body={"messages": [{"content": text}]}))
    assert (problem.line, problem.key) == (3, "system.http.body.messages[0].content")


@pytest.mark.parametrize(
    ("sections", "key"),
    [
        (http(body={"{{input.q}}": 1}), "system.http.body.{{input.q}}"),
        (http(headers={"A": "Bearer $API_KEY"}), "system.http.headers.A"),
        (http(headers={"A": "{{ env.KEY }}"}), "system.http.headers.A"),
        (http(url=URL + "/{{ input.q | urlencode }}"), "system.http.url"),
        (http(output_path="{% raw %}{{a}}{% endraw %}"), "system.http.output_path"),
        (http(output_path="{{file:path.txt}}"), "system.http.output_path"),
        (http(body={"${KEY}": 1}), "system.http.body.${KEY}"),
        (http(output_path="${FIELD}"), "system.http.output_path"),
        (system(version="${{ github.sha }}"), "system.version"),
        (system(version="$(git rev-parse HEAD)"), "system.version"),
        (system(config={"model": "${MODEL}"}), "system.config.model"),
        ({"project": "${REPO}"}, "project"),
        (
            {"pricing": "[{model: $MODEL, input_per_mtok: 1, output_per_mtok: 1}]"},
            "pricing[0].model",
        ),
        (evaluator(rubric_judge(URL, model="${JUDGE}")), "evaluators[0].model"),
        (
            evaluator(probability_judge(URL, question="Is {{output}} fine?")),
            "evaluators[0].question",
        ),
        (rubric("Mentions ${PRODUCT}."), "evaluators[0].rubric_text"),
        (rubric("Answers {{ q }}."), "evaluators[0].rubric_text"),
        (rubric("Equals ${answer}."), "evaluators[0].rubric_text"),
        (evaluator({"type": "canary_absent", "canary": "${CANARY}"}), "evaluators[0].canary"),
        (evaluator({"type": "regex", "pattern": "{{expected.answer}}"}), "evaluators[0].pattern"),
        (evaluator({"type": "json_schema", "schema": {"const": "${X}"}}), "evaluators[0].schema"),
    ],
)
def test_no_other_key_is_used_unfilled(files, sections, key):
    assert files.problem(**sections).key == key


@pytest.mark.parametrize(
    "sections",
    [
        http(body={"q": 'It costs ${{input.q}}, as {"a": {"b": 1}} or {{"a": 1}}, {x} or ${1}.'}),
        http(headers={"A": "Bearer ${KEY}", "B": "pa$WORD"}),
        system(config={"prompt": "Answer {{input.q}} for ${name}."}),
        rubric("Fail a greeting such as {{first_name}} or ${user}, and {{ any thing }}."),
        evaluator({"type": "regex", "pattern": r"{{.*}}|\{\{input\.q}}|\${HOME}|a{2}$"}),
        evaluator({"type": "json_schema", "schema": {"type": "string", "title": "${HOME}"}}),
    ],
)
def test_other_braces_are_text(files, sections):
    assert files.load(**sections).warnings == []


def test_a_rubric_file_is_refused_at_its_own_line(files):
    files.write("rubric.md", "Pass if\n{% raw %}${A}\n{% endraw %}\nit is {{output}}.")
    problem = files.problem(
        **evaluator(rubric_judge(URL, rubric_text=None, rubric_file="rubric.md"))
    )
    assert (problem.file, problem.line) == ("rubric.md", 4)


def test_marking_text_as_raw_keeps_a_judges_version():
    marked, plain = "No {% raw %}${HOME}{% endraw %}.", "No ${HOME}."
    versions = {build(rubric_judge(URL, rubric_text=one)).version_of() for one in (marked, plain)}
    assert len(versions) == 1


def test_a_baseline_is_refused_only_for_its_system(files):
    """Otherwise the change that corrects an evaluator could not be compared with its base."""
    path = files.write("base.yaml", config_text(**rubric("Is {{output}}.")))
    assert load_system(path, Settings()).callable == "app:answer"
    for mistaken in (
        http(body="$MODEL"),
        http(body="{{file:gone.txt}}"),
        system(version="$SHA"),
        {"system": "7"},
    ):
        with pytest.raises(ConfigError):
            load_system(files.write("base.yaml", config_text(**mistaken)), Settings())
