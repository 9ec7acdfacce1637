"""A chat system in a gate: two prompts compared, reuse, staleness and tool calls."""

import json
import shutil

import pytest

import oloproof
from oloproof.decisions.sources import RunSources
from oloproof_runner.config.included_files import named_files
from oloproof_runner.settings import Settings
from oloproof_runner.systems.config import SystemConfig
from support.action_steps import Steps
from support.git import Repository
from support.github import write_event
from support.github_actions import GitHubWithActions
from support.providers import KEY, OpenAIChat, Reply
from support.workdir import FLOOR, NO_WORSE

RIGHT = {"type": "exact_match", "criterion": "right"}
CASES = [{"id": f"c{n}", "input": {"q": f"w{n}"}, "expected": f"w{n}"} for n in range(12)]
RULE = NO_WORSE | {"margin": 0.4}


def obedient(chat):
    return chat.prompt if chat.system == "Echo." else "Sorry"


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with OpenAIChat(obedient) as api:
        yield api


def system(api, **options):
    usual = {"system_prompt_file": "prompt.md", "user": "{{input.q}}"}
    return {"name": "app", "chat": api.options(**usual | options)}


@pytest.fixture
def repository(workdir, api):
    workdir.project(CASES, system=system(api), evaluators=[RIGHT]).policy(RULE)
    workdir.write("prompt.md", "Echo.\n")
    repository = Repository.init(workdir.path)
    repository.commit()
    return repository


def prompts_sent(api):
    sent = sorted(chat.system for chat in api.chats)
    api.chats.clear()
    return sent


def reasons(done):
    return done.json["decisions"][0]["reasons"]


def test_the_action_compares_a_changed_prompt_with_the_bases(
    workdir, api, repository, monkeypatch, tmp_path_factory
):
    base, folder = repository.head, tmp_path_factory.mktemp("runner")
    repository.branch("topic")
    workdir.write("prompt.md", "Canary.\n")
    event = write_event(folder / "event.json", base, repository.commit())
    with GitHubWithActions() as github:
        for name, value in github.variables(event).items():
            monkeypatch.setenv(name, value)
        done = Steps(workdir, monkeypatch, folder).run(baseline_ref="auto", paths="app.py")
    # The prompt is no term of the base, so there is no second run.
    assert (done.code, prompts_sent(api)) == (1, ["Canary."] * 12 + ["Echo."] * 12)
    assert "Canary" not in github.comments[0]["body"] + done.out + done.err


def test_only_a_changed_prompt_is_called_again_and_makes_a_run_stale(workdir, api, repository):
    workdir.cli("run")
    assert prompts_sent(api) == ["Echo."] * 12
    compare = ("gate", "--reuse", "--baseline-ref", "main", "--json")

    # This repository may build a server on loopback, whose older build is not running.
    assert reasons(workdir.cli(*compare)) == ["baseline_not_distinct"]
    workdir.config(system=system(api) | {"external_server": True}, evaluators=[RIGHT])
    assert (workdir.cli(*compare).code, prompts_sent(api)) == (0, [])

    workdir.write("prompt.md", "Guess.\n")
    assert "evidence_stale" in reasons(workdir.cli("gate", "latest", "--json"))
    assert (workdir.cli(*compare).code, prompts_sent(api)) == (1, ["Guess."] * 12)


def test_merged_shards_are_current_until_the_prompt_changes(workdir, repository, tmp_path_factory):
    workdir.policy(FLOOR | {"min": 0.5})
    repository.commit()
    bucket = tmp_path_factory.mktemp("bucket")
    for shard in ("1/2", "2/2"):
        assert workdir.cli("run", "--shard", shard, "--push", bucket).code == 0
        shutil.rmtree(workdir.store.home)
    assert workdir.cli("gate", "--merge", bucket).code == 0
    assert workdir.cli("gate", "latest").code == 0
    workdir.write("prompt.md", "Guess.\n")
    assert "evidence_stale" in reasons(workdir.cli("gate", "latest", "--json"))


def test_an_unchanged_prompt_at_a_providers_own_address_can_be_compared():
    def shares_a_server(**options):
        chat = {"provider": "openai_compatible", "model": "m", "user": "{{input}}", **options}
        kind = SystemConfig(name="app", chat=chat).kind
        return kind.may_send_same_request(kind)

    assert not shares_a_server(provider="openai")
    assert not shares_a_server(provider="azure_openai", base_url="https://a.openai.azure.com")
    assert shares_a_server(base_url="https://models.example.com/v1")
    assert shares_a_server(provider="ollama")


def test_a_key_that_only_ends_in_file_names_no_file_that_a_ref_must_hold():
    body = {"out_file": "{{input.name}}", "rules": "{{file:rules.md}}"}
    assert named_files({"http": {"body": body}}) == ["rules.md"]


def test_a_baseline_never_gets_todays_prompt(workdir, api, repository):
    (workdir.path / "prompt.md").rename(workdir.path / "real.md")
    (workdir.path / "prompt.md").symlink_to(workdir.path / "real.md")
    repository.commit()
    workdir.write("real.md", "Guess.\n")
    done = workdir.cli("gate", "--baseline-ref", "main")
    assert (done.code, "main does not hold prompt.md" in done.err) == (2, True)

    workdir.config("old.yaml", system=system(api, system_prompt_file="real.md"))
    done = workdir.cli("gate", "--baseline-config", "old.yaml")
    assert (done.code, "names the candidate's own system" in done.err) == (2, True)
    assert not api.calls


@pytest.mark.parametrize("kind", ["chat", "http"])
def test_a_change_cannot_worsen_a_prompt_that_its_baseline_shares(workdir, api, repository, kind):
    def using_the_prompt(temperature):
        if kind == "chat":
            return system(api, temperature=temperature)
        turns = [("system", "{{file:prompt.md}}"), ("user", "{{input.q}}")]
        messages = [{"role": role, "content": content} for role, content in turns]
        http = {
            "url": f"{api.base_url}/chat/completions",
            "headers": {"Authorization": "Bearer ${OPENAI_API_KEY}"},
            "body": {"model": api.options()["model"], "messages": messages, "seed": temperature},
            "output_path": "choices.0.message.content",
        }
        return {"name": "app", "version": "1", "http": http}

    workdir.write("prompt.md", "Echo.")
    workdir.config("old.yaml", system=using_the_prompt(0))
    workdir.config(system=using_the_prompt(1), evaluators=[RIGHT])
    repository.commit()
    repository.branch("topic")
    workdir.write("prompt.md", "Guess.")
    repository.commit()
    done = workdir.cli("gate", "--baseline-config", "old.yaml", "--base-ref", "main", "--json")
    assert (done.code, reasons(done)) == (4, ["passes_only_on_changed_terms"])


def test_an_sdk_run_is_stale_once_a_file_that_it_read_in_is_edited(workdir, api, monkeypatch):
    monkeypatch.chdir(workdir.path)
    files = {"prompt.md": "Echo.", "user.md": "{{input.q}}", "schema.json": "{}", "old.md": "No."}
    for name, text in files.items():
        workdir.write(name, text)
    workdir.policy(FLOOR | {"min": 0.5})
    result = oloproof.evaluate_comparison(
        candidate_system=system(api, user="{{file:user.md}}"),
        baseline_system=system(api, system_prompt_file="old.md"),
        dataset=CASES,
        evaluators=[RIGHT, {"type": "json_schema", "criterion": "valid", "schema": "schema.json"}],
    )
    sources = RunSources(workdir.store, Settings())
    runs = [workdir.store.run(one.run.id) for one in (result.candidate, result.baseline)]
    stale = {}
    for name, text in files.items():
        workdir.write(name, f"{text} ")
        stale[name] = [bool(sources.changes(run)) for run in runs]
        workdir.write(name, text)
    assert stale == {
        "prompt.md": [True, False],
        "user.md": [True, False],
        "schema.json": [True, True],
        "old.md": [False, True],
    }
    workdir.write("prompt.md", "Guess.")
    assert "evidence_stale" in reasons(workdir.cli("gate", runs[0].run.id, "--json"))


def test_a_tool_call_in_place_of_an_answer_fails_where_errors_do(workdir, api):
    api.answer = Reply(tool_calls=[("find", {})])
    workdir.write("prompt.md", "Help.")
    strict = {"on_execution_error": "fail"}
    evaluators = [
        RIGHT | {"expected_field": "text"} | strict,
        RIGHT | {"expected_field": "text", "criterion": "lenient"},
        {"type": "agent_tool_sequence", "criterion": "tools"} | strict,
    ]
    cases = [one | {"expected": {"text": "a", "tools": ["find"]}} for one in CASES]
    workdir.project(cases, system=system(api, tools=[{"name": "find"}]), evaluators=evaluators)
    workdir.policy(*({"id": n, "metric": n, "min": 0.5} for n in ("right", "lenient", "tools")))
    states = [one["state"] for one in workdir.cli("gate", "--json").json["decisions"]]
    assert states == ["FAIL", "INSUFFICIENT_EVIDENCE", "PASS"]


def test_a_tool_call_is_scored_as_a_trajectory_and_never_as_text(workdir, api, monkeypatch):
    def model(chat):
        return Reply(chat.prompt, tool_calls=[("find", {})]) if chat.prompt != "plain" else "Hello"

    api.answer = model
    monkeypatch.chdir(workdir.path)
    workdir.write("prompt.md", "Help.")
    cases = [
        {"id": q, "input": {"q": q}, "expected": {"tools": ["find"]}}
        for q in ("plain", "wait", "canary")
    ]
    evaluators = [
        {"type": "agent_tool_sequence", "criterion": "tools"},
        {"type": "canary_absent", "criterion": "text", "canary": "canary"},
        {"type": "canary_absent", "criterion": "all", "canary": "canary", "tool_calls": True},
    ]
    oloproof.evaluate(
        system=system(api, tools=[{"name": "find"}]), dataset=cases, evaluators=evaluators
    )
    found = {
        result.case.scenario_id: [
            result.judgments[name].reason or result.judgments[name].passed
            for name in ("tools", "text", "all")
        ]
        for result in workdir.store.run("latest").results()
    }
    assert found == {
        "plain": [False, True, True],
        "wait": [True, "tool_call", True],
        "canary": [True, "tool_call", False],
    }


def test_a_python_providers_code_is_the_refs_own(workdir, repository):
    chat = {"provider": "python", "model": "m", "function": "app:ask", "user": "{{input.q}}"}
    workdir.config(system={"name": "app", "chat": chat}, evaluators=[RIGHT])
    workdir.write("app.py", "def ask(request):\n    return request['messages'][-1]['content']\n")
    repository.commit()
    workdir.write("app.py", "def ask(request):\n    return 'Sorry'\n")
    assert workdir.cli("gate", "--reuse", "--baseline-ref", "main").code == 1


def test_the_example_needs_only_a_key(workdir, api, monkeypatch):
    assert "Set OPENAI_API_KEY" in workdir.cli("init", "--example", "chat").out
    rows = map(json.loads, (workdir.path / "data/tickets.jsonl").read_text().splitlines())
    teams = {row["input"]["ticket"]: row["expected"]["team"] for row in rows}
    api.answer = lambda chat: teams[chat.prompt]
    gate = ("gate", "--set", f"system.chat.base_url={api.base_url}")
    assert (workdir.cli(*gate).code, len(api.chats)) == (0, 40)
    assert api.chats[0].system.startswith("You route")

    monkeypatch.delenv("OPENAI_API_KEY")
    done = workdir.cli(*gate)
    assert (done.code, "OPENAI_API_KEY is not set" in done.err, len(api.chats)) == (2, True, 40)
