"""Templates, `env_file` and `--set` with reuse, baselines, shards and the base's terms."""

import pytest

from oloproof.ci.changed_paths import first_change
from oloproof.workspace.jobs.restrictions import read_config
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import Settings
from oloproof_runner.systems.chat.address import with_address
from oloproof_runner.systems.chat.options import ChatConfig
from support.ci_jobs import jobs
from support.jobs import bytes_under
from support.judges import FAIL, PASS, completion, prompt_of, rubric_judge
from support.server import Server
from support.services import TOKEN, serving
from support.workdir import NO_WORSE, RIGHT, rows

__all__ = ["jobs"]

HALF = {"id": "floor", "metric": "right", "min": 0.5}
BODY = {"q": "{{input.q}}"}
KEY = "canary-key-41"


def system(url, version="1", **http):
    return {"name": "app", "version": version, "http": {"url": url, "body": BODY, **http}}


def tagged(count, tag="a", **more):
    return [row | {"metadata": {"tag": tag, **more}} for row in rows(count)]


def test_reuse_ends_with_a_new_setting_or_metadata_but_not_a_new_key(jobs):
    url = "${APP_URL}/{{metadata.tag}}?api_key=${KEY}"
    jobs.commit(tagged(8), HALF, system=system(url), env_file=".env")

    def calls(path, key):
        jobs.work.write(".env", f"APP_URL={jobs.server.url}/{path}\nKEY={key}\n")
        assert jobs.work.cli("run").code == 0
        return jobs.calls().total()

    assert calls("one", KEY) == 8
    assert jobs.work.cli("gate", "latest").code == 0
    jobs.work.write("cases.jsonl", [*tagged(8, note="x")[:7], tagged(8, "b")[7]])
    assert calls("one", "rotated-key-42") == 1
    assert calls("two", KEY) == 8
    stored = (path.read_bytes() for path in jobs.work.store.home.rglob("*") if path.is_file())
    assert not any(KEY.encode() in content for content in stored)


def test_a_chat_systems_address_can_be_a_variable_that_no_bundle_shows(jobs, monkeypatch):
    chat = {"provider": "vllm", "model": "m", "base_url": "${LLM_URL}/v1", "user": "{{input.q}}"}
    own = {"name": "app", "chat": chat | {"api_key_env": "ANTHROPIC_API_KEY"}}
    jobs.commit(rows(2), HALF, system=own, egress=["system_config"])
    jobs.special = lambda call: completion("x")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    for path in ("canary1", "canary1", "canary2"):
        monkeypatch.setenv("LLM_URL", f"{jobs.server.url}/{path}/")
        assert jobs.work.cli("gate", "--reuse", "--push", jobs.bucket).code == 3
    paths = [f"/canary{n}/v1/chat/completions" for n in (1, 1, 2, 2)]
    assert [call.path for call in jobs.server.calls] == paths
    assert b"canary" not in bytes_under(jobs.bucket)
    options = ChatConfig(**own["chat"])
    for url, message in [("https://api.openai.com", "would send"), ("http://a:b@c", "a user")]:
        with pytest.raises(ConfigError, match=message):
            with_address(options, {"LLM_URL": url})


def test_a_case_does_not_pair_with_one_that_sent_other_metadata(jobs):
    """The system is unchanged, and only the hint in the metadata makes it look better."""
    better = {"id": "better", "metric": "right", "kind": "superiority"}
    jobs.special = lambda call: None if call.path == "/hint" else {"answer": "?"}
    jobs.commit(tagged(12), better, system=system(jobs.server.url + "/{{metadata.tag}}"))
    without_rows = jobs.gate("--push", jobs.bucket).json["pushed_to"]
    jobs.work.write("cases.jsonl", [*tagged(12, "hint")[:11], tagged(12, note="x")[11]])
    gated = jobs.new_machine().cli("gate", "--baseline", without_rows)
    for done in (gated, jobs.work.cli("compare", "latest", without_rows)):
        assert (done.code, " 1 paired" in done.out) == (3, True), done.out + done.err


def test_a_ref_keeps_its_own_file_and_shares_an_untracked_env_file(jobs):
    body = BODY | {"prompt": "{{file:prompt.md}}"}
    jobs.work.write(".gitignore", ".env\n")
    jobs.work.write(".env", f"APP_URL={jobs.server.url}\n")
    jobs.work.write("prompt.md", "good")
    own = system("${APP_URL}", body=body) | {"external_server": True}
    jobs.commit(rows(12), NO_WORSE, system=own, env_file=".env")
    jobs.work.write("prompt.md", "bad")
    jobs.special = lambda call: {"answer": "?"} if call.json["prompt"] == "bad" else None
    assert jobs.gate("--baseline-ref", "HEAD").code == 1
    assert sorted(call.json["prompt"] for call in jobs.server.calls) == ["bad"] * 12 + ["good"] * 12


@pytest.mark.parametrize("on_base", ["SKILL=high\n", None])
def test_a_committed_env_file_cannot_make_the_baseline_worse(jobs, on_base):
    app = """\
        import os
        def answer(case):
            return {"answer": case["q"] if os.environ.get("SKILL") != "low" else "?"}
    """
    jobs.work.write("app.py", app)
    if on_base:
        jobs.work.write(".env", on_base)
    base = jobs.commit(rows(12), NO_WORSE, url=None, env_file=".env")
    jobs.work.write(".env", "SKILL=low\n")
    jobs.repository.commit()
    assert jobs.gate("--baseline-ref", base, "--reuse").code == 1


def test_a_committed_env_file_cannot_weaken_the_bases_evaluator(jobs):
    check = """\
        import os
        from oloproof import evaluator
        @evaluator(criterion="right", deterministic=True)
        def right(case):
            return os.environ["STRICT"] == "no"
    """
    jobs.work.write("check.py", check)
    jobs.work.write(".env", "STRICT=yes\n")
    evaluators = [{"type": "python", "function": "check:right", "criterion": "right"}]
    base = jobs.commit(rows(8), HALF, evaluators=evaluators, env_file=".env")
    jobs.work.write(".env", "STRICT=no\n")
    jobs.repository.commit()
    done = jobs.gate("--base-ref", base)
    assert done.code == 4
    assert "PASSES_ONLY_ON_CHANGED_TERMS" in done.out.upper()
    assert jobs.calls().total() == 8


def test_the_base_keeps_its_rubrics_file_and_its_metadata(jobs):
    def verdict(call):
        return completion(PASS if "lenient" in prompt_of(call) else FAIL)

    with Server(verdict) as model:
        judge = rubric_judge(model.url, rubric_text="Be {{file:tone.md}}.", api_key_env="JUDGE_KEY")
        own = system(jobs.server.url + "/{{metadata.tag}}")
        jobs.work.write(".gitignore", ".env\n")
        jobs.work.write(".env", f"JUDGE_KEY={KEY}\n")
        jobs.work.write("tone.md", "strict")
        base = jobs.commit(tagged(8), HALF, system=own, evaluators=[RIGHT, judge], env_file=".env")
        jobs.work.write("tone.md", "lenient")
        jobs.work.write("cases.jsonl", tagged(8, "hint"))
        jobs.repository.commit()
        jobs.special = lambda call: None if call.path == "/hint" else {"answer": "?"}
        assert jobs.gate("--base-ref", base).code == 4
    assert {call.headers["Authorization"] for call in model.calls} == {f"Bearer {KEY}"}
    assert {"Be strict.", "Be lenient."} < {
        x for c in model.calls for x in prompt_of(c).split("\n")
    }
    assert sorted(call.path for call in jobs.server.calls) == ["/a"] * 8 + ["/hint"] * 8


def test_a_system_cannot_include_the_bases_dataset(jobs):
    base = jobs.commit(rows(8), HALF)
    jobs.work.write("new.jsonl", rows(8))
    own = system(jobs.server.url, body=BODY | {"hint": "{{file:cases.jsonl}}"})
    jobs.commit(rows(8), HALF, system=own, dataset="new.jsonl")
    done = jobs.work.cli("gate", "--base-ref", base)
    assert done.code == 4
    assert "holds the base's expected values" in done.err


def test_set_is_reported_and_meets_the_bases_terms(jobs):
    base = jobs.commit(rows(8, wrong=8), HALF)
    jobs.work.write("easy.jsonl", rows(8))
    jobs.repository.commit()
    done = jobs.work.cli("gate", "--base-ref", base, "--set", "dataset=easy.jsonl")
    assert done.code == 4
    assert "Overridden with --set: dataset." in done.out
    assert jobs.work.store.run("latest").run.provenance.dirty
    assert jobs.work.cli("gate", "latest").code != 0


def test_two_names_for_one_address_are_one_system(jobs, monkeypatch):
    monkeypatch.setenv("APP_URL", jobs.server.url)
    jobs.commit(rows(8), NO_WORSE, system=system("${APP_URL}"))
    jobs.work.config("other.yaml", system=system(jobs.server.url))
    done = jobs.gate("--baseline-config", "other.yaml")
    assert (done.code, jobs.server.calls) == (2, [])
    assert "the candidate's own system" in done.out + done.err


@pytest.mark.parametrize(
    ("version", "models", "code"), [("1", "ab", 2), ("${MODEL}", "ab", 5), ("${MODEL}", "bb", 0)]
)
def test_shards_merge_only_if_they_show_the_same_values(jobs, monkeypatch, version, models, code):
    jobs.commit(rows(8), HALF, system=system(jobs.server.url + "/${MODEL}", version))
    for index, model in enumerate(models, 1):
        monkeypatch.setenv("MODEL", model)
        assert jobs.shard(f"{index}/2").code == 0
    assert jobs.merge().code == code


def test_a_service_gets_a_files_text_but_no_variable_of_the_env_file(jobs, monkeypatch):
    monkeypatch.setenv("OLOPROOF_SERVICE_TOKEN", TOKEN)
    jobs.work.write("prompt.md", "good")
    jobs.work.write(".env", "SHA=4f2a\nMODEL=local\nOTHER=local\n")
    body = BODY | {"text": "{{file:prompt.md}} ${MODEL}"}
    jobs.commit(rows(8), HALF, system=system(jobs.server.url, "${SHA}", body=body), env_file=".env")
    variables = {"MODEL": "served", "OTHER": jobs.server.url}
    with serving("runner", "--data", jobs.bucket, "--allow-env", "MODEL", **variables) as runner:
        assert jobs.work.cli("run", "--runner-url", runner.url).code == 0
        refused = jobs.work.cli("run", "--runner-url", runner.url, "--set=system.http.url=${OTHER}")
    assert [call.json["text"] for call in jobs.server.calls] == ["good served"] * 8
    assert jobs.work.store.run("latest").run.system.version == "4f2a"
    assert (refused.code, "--allow-env OTHER" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("own", "reason"),
    [
        (system("${APP_URL}/a"), "url_not_allowed"),
        (system("http://127.0.0.1:9", body="{{file:etc/hostname}}"), "worker_file"),
    ],
)
def test_a_job_takes_no_host_from_a_variable_and_reads_no_file(own, reason):
    values = {"project": "p", "dataset": "c.jsonl", "evaluators": [RIGHT], "system": own}
    with pytest.raises(ConfigError, match=reason):
        read_config(values | {"egress": ["raw_inputs", "system_config"]})


def test_an_included_file_concerns_the_actions_paths(jobs):
    jobs.work.write("lib/a.py", "")
    jobs.work.write("prompt.md", "good")
    base = jobs.commit(rows(1), system=system(jobs.server.url, body="Say:\n{{file:prompt.md}}"))
    jobs.work.write("prompt.md", "bad")
    config = jobs.work.path / "oloproof.yaml"
    assert first_change(config, [], "lib", base, Settings()) == "prompt.md"
