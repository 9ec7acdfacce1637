"""docs/providers.md, run from YAML alone against each provider's stand-in and against llama.cpp."""

import re
from collections import Counter
from urllib.parse import urlsplit

import pytest
import yaml

from oloproof_runner.models.config import ChatModelConfig
from support import llama, providers
from support.git import Repository
from support.judges import PASS
from support.paths import ROOT

INTRODUCTION, *SECTIONS = (ROOT / "docs/providers.md").read_text("utf-8").split("\n## ")
SECTIONS = dict(section.split("\n", 1) for section in SECTIONS)
STAND_INS = {
    "OpenAI": providers.OpenAIChat,
    "OpenAI Responses": providers.OpenAIResponses,
    "Azure OpenAI": providers.AzureOpenAI,
    "Anthropic": providers.Anthropic,
    "Amazon Bedrock": providers.Bedrock,
    "Gemini": providers.Gemini,
    "OpenRouter": providers.OpenRouter,
    "vLLM": providers.VLLM,
    "Ollama": providers.Ollama,
    "Any compatible server": providers.OlderServer,
    "Your own function": providers.OpenAIChat,
}
PROMPT, ANSWER = "Answer from the returns policy.", "You have 30 days."


def blocks(text, language="yaml"):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


def recipes(title):
    return [yaml.safe_load(block) for block in blocks(SECTIONS[title])]


def at(url, recipe):
    """Return the recipe with its host replaced, and its path kept."""
    if recipe["provider"] == "python":
        return recipe
    address = recipe.get("base_url") or ChatModelConfig(**recipe).address
    return recipe | {"base_url": url + urlsplit(address).path}


def write_project(workdir, system, judge, n_cases=2):
    """Write the page's first example, with these keys for its two models."""
    config, policy = map(yaml.safe_load, blocks(INTRODUCTION))
    config["system"]["chat"] |= system
    config["evaluators"][1] |= judge
    workdir.write("oloproof.yaml", config)
    workdir.write("release.yaml", policy)
    workdir.write("prompt.md", PROMPT)
    questions = (f"How long do I have to return order {n}?" for n in range(n_cases))
    cases = [{"input": {"question": each}, "expected": "30 days"} for each in questions]
    workdir.write("cases.jsonl", [{"id": f"c{n}", **case} for n, case in enumerate(cases)])


def model(chat):
    """Pass everything as a judge, and know the answer only if the prompt points to it."""
    return PASS if "Rubric:" in chat.prompt else ANSWER if PROMPT in chat.system else "No idea."


def export(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def records(workdir):
    """Return the latest run's executions, and its judge's judgments."""
    results = list(workdir.store.run("latest").results())
    return [each.execution for each in results], [each.judgments["polite"] for each in results]


def test_every_recipe_is_tested_and_says_what_it_was_tried_on():
    titles = [title for title in SECTIONS if recipes(title)]
    assert set(titles) == {*STAND_INS, "llama.cpp"}
    assert re.findall(r"(?m)^\| \[(.*?)\]", INTRODUCTION) == titles


@pytest.mark.parametrize("reasons", ["system", "judge"])
@pytest.mark.parametrize(
    ("title", "recipe"),
    [pytest.param(title, each, id=title) for title in STAND_INS for each in recipes(title)],
)
def test_a_recipe_runs_as_a_system_and_as_a_judge(workdir, monkeypatch, title, recipe, reasons):
    named = {recipe["model"]: providers.Model(recipe["model"], reasons=True)}
    key = "" if title in ("vLLM", "Ollama") else providers.KEY
    with STAND_INS[title](model, key=key, models=named) as api:
        variables = re.findall(r"\$\{(\w+)\}|api_key_env: (\w+)", yaml.safe_dump(recipe))
        export(monkeypatch, {"".join(name): key for name in variables} or api.variables)
        monkeypatch.setenv("OPENAI_BASE_URL", api.base_url)
        for source in blocks(SECTIONS[title], "python"):
            workdir.write("llm.py", source)
        reasoning = at(api.url, recipe)
        older = reasoning | {"model": api.older, "parameters": {}}
        write_project(workdir, *((reasoning, older) if reasons == "system" else (older, reasoning)))
        done = workdir.cli("run")
    assert done.code == 0, done.out + done.err
    executions, judgments = records(workdir)
    assert [each.output for each in executions] == [ANSWER] * 2
    assert [each.passed for each in judgments] == [True] * 2
    thinkers, others = (executions, judgments) if reasons == "system" else (judgments, executions)
    assert all(each.output_tokens > api.thinking_tokens for each in thinkers)
    assert all(each.output_tokens < 20 for each in others)
    counted = sum(each.input_tokens + each.output_tokens for each in [*executions, *judgments])
    assert counted == sum(reply.input_tokens + reply.output_tokens for reply in api.replies)


def test_a_change_to_the_prompt_alone_is_compared_with_a_ref(workdir, monkeypatch):
    with providers.OpenAIChat(model) as system, providers.Anthropic(model) as judge:
        export(monkeypatch, system.variables | judge.variables)
        write_project(workdir, {"base_url": system.base_url}, {"base_url": judge.base_url}, 50)
        Repository.init(workdir.path).commit()
        workdir.write("prompt.md", "Be brief.")
        worse = workdir.cli("gate", "--baseline-ref", "main", "--json")
        prompts = Counter(chat.system for chat in system.chats)
        workdir.write("prompt.md", f"{PROMPT} Be brief.")
        as_good = workdir.cli("gate", "--baseline-ref", "main", "--json")
    assert prompts == {PROMPT: 50, "Be brief.": 50}
    assert (worse.code, worse.json["decisions"][0]["estimate"]) == (1, -1)
    assert (as_good.code, as_good.json["decisions"][0]["estimate"]) == (0, 0)


@pytest.fixture(scope="module")
def llama_url():
    with llama.llama_server() as url:
        yield url


@pytest.mark.component
@pytest.mark.parametrize("title", ["llama.cpp", "OpenAI", "OpenAI Responses", "Anthropic"])
def test_a_recipe_runs_against_llama_cpp(workdir, monkeypatch, llama_url, title):
    """The model is too small for its verdict to matter."""
    monkeypatch.setenv("LLAMA_KEY", llama.KEY)
    keys = at(llama_url, recipes(title)[0]) | {"api_key_env": "LLAMA_KEY", "parameters": {}}
    # It may also repeat itself without end, and returns a verdict only for the simplest case.
    keys |= {"max_tokens": 60, "temperature": 0}
    write_project(
        workdir, keys | {"user": "{{input}}"}, keys | {"rubric_text": "Pass good answers."}
    )
    workdir.write("prompt.md", "What is the capital of France? Answer with the name alone.")
    workdir.write("cases.jsonl", [{"input": "a question", "expected": "the truth"}])
    done = workdir.cli("run")
    assert done.code == 0, done.out + done.err
    [execution], [judgment] = records(workdir)
    for each in (execution, judgment):
        assert (each.error_message, each.served_model) == (None, "smol")
        assert each.input_tokens > 10 and each.output_tokens > 0
    assert "Paris" in execution.output
    assert judgment.passed is not None
