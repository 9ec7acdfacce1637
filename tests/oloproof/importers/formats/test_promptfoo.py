import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from oloproof_runner.errors import ConfigError
from support.imported import outcomes, plain_metrics, read_content, read_file

CONFIG = """
prompts: ["Say {{q}}", {raw: "Repeat {{q}}", label: repeat}]
providers: [{id: "file://app.js", label: app, config: {token: sk-secret}}]
defaultTest: {options: {provider: "file://grader.js"}}
tests:
  - vars: {q: a}
    threshold: 0.5
    assert:
      - {type: contains, value: a, metric: mixed, weight: 3}
      - {type: contains, value: z, metric: mixed}
  - {vars: {q: b}, assert: [{type: equals, value: z, metric: exact}]}
  - {vars: {q: DOWN}, assert: [{type: equals, value: z, metric: exact}]}
  - {vars: {q: [fine, BUSY]}, assert: [{type: llm-rubric, value: Polite, metric: tone}]}
  - {vars: {q: c}, assert: [{type: javascript, value: output.a.b}]}
  - {vars: {q: unchecked}}
"""
PROVIDER = "module.exports = class { id() { return 'x' } async callApi(p) { return %s } }"
APP = "p.includes('DOWN') ? {error: '503'} : {output: p, tokenUsage: {prompt: 3, completion: 2}}"
GRADER = "p.includes('BUSY') ? {error: 'down'} : {output: '{\"pass\": true, \"score\": 0.8}'}"


class Refuses(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_error(403)


@pytest.fixture
def promptfoo(tmp_path):
    """promptfoo reports that its telemetry is off, so a proxy here refuses all its requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Refuses) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        program = Path(os.environ["TEST_PROMPTFOO"])
        env = {
            "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(tmp_path),
            "all_proxy": f"http://127.0.0.1:{proxy.server_port}",
            **{f"PROMPTFOO_DISABLE_{one}": "1" for one in ("TELEMETRY", "UPDATE", "SHARING")},
        }
        yield lambda *options: subprocess.run(
            [program, "eval", "--no-table", *options],
            cwd=tmp_path,
            env=env,
            check=False,
            timeout=120,
        )
        proxy.shutdown()


@pytest.mark.component
def test_the_real_tools_output(promptfoo, tmp_path):
    (tmp_path / "promptfooconfig.yaml").write_text(CONFIG)
    (tmp_path / "app.js").write_text(PROVIDER % APP)
    (tmp_path / "grader.js").write_text(PROVIDER % GRADER)
    promptfoo("--repeat", "2", "-o", "all.json", "-o", "all.jsonl")
    promptfoo("--filter-failing", "all.json", "-o", "again.json")
    columns = json.loads((tmp_path / "all.json").read_text())["results"]["prompts"]
    ids = []
    for name in ("all.json", "all.jsonl"):
        systems = read_file(tmp_path / name, "promptfoo")
        assert [one.name for one in systems] == ["app/prompt-1", "app/repeat"]
        assert "sk-secret" not in repr(systems)
        for results, column in zip(systems, columns, strict=True):
            ids.append({(one.id, one.replicate) for one in results.samples})
            passes = outcomes(results, "pass")
            assert sorted(passes, key=str) == [
                *[False] * 2,
                *[True] * 4,
                *["excluded"] * 2,
                *["missing"] * 6,
            ]
            stated = column["metrics"]
            assert passes.count(True) + passes.count("excluded") == stated["testPassCount"]
            mean = stated["namedScores"]["mixed"] / stated["namedScoreWeights"]["mixed"]
            assert set(outcomes(results, "mixed")) == {mean, "missing", "excluded"}
            assert outcomes(results, "mixed").count("missing") == stated["testErrorCount"]
            assert set(outcomes(results, "exact")) == {False, "missing", "excluded"}
            assert set(outcomes(results, "tone")) == {0.8, "missing", "excluded"}
            assert plain_metrics(results) == {"mixed", "exact"}
            assert (results.is_finished, results.selection) == (True, None)
            assert results.samples[0].input_tokens == 3
    assert ids == [ids[0]] * 4
    assert len({name for name, _ in ids[0]}) == 7
    assert all(one.selection for one in read_file(tmp_path / "again.json", "promptfoo"))


@pytest.mark.component
def test_the_published_example_passes_all_its_tests_and_checks_nothing():
    path = Path(os.environ["SHARED_DATA"], "results/simple-cli.output.json")
    systems = read_file(path, "promptfoo")
    assert [one.name for one in systems] == [f"openai:gpt-4.1-mini/prompt-{n}" for n in (1, 2)]
    for results in systems:
        assert (outcomes(results, "pass"), results.scorers[0].stated) == ([True] * 4, 1)
        assert (results.is_finished, results.selection) == (True, None)
        assert plain_metrics(results) == set()
        assert {one.latency_ms for one in results.samples} == {None}


def grade(kind, passed, reason="", **assertion):
    return {
        "pass": passed,
        "score": float(passed),
        "reason": reason,
        "assertion": {"type": kind, **assertion},
    }


def row(text, *grades, **keys):
    """A row of version 2, in which `error` holds a failed assertion's reason."""
    failed = [one["reason"] for one in grades if not one["pass"]]
    return {
        "provider": {"id": "echo"},
        "prompt": {"raw": f"Say {text}", "display": "Say {{q}}"},
        "vars": {"q": text},
        "response": {"output": text},
        "success": not failed,
        "score": float(not failed),
        "latencyMs": 5,
        "error": failed[-1] if failed else None,
        "gradingResult": {"pass": not failed, "reason": "", "componentResults": grades},
        **keys,
    }


def recent(index, text, *grades, **keys):
    test = {"vars": {"q": text}, "assert": [one["assertion"] for one in grades]}
    return row(text, *grades, **{"testIdx": index, "promptIdx": 0, "testCase": test, **keys})


OK, WRONG = grade("contains", True), grade("equals", False, "Expected output to equal")
BUSY = grade("llm-rubric", False, "API error: 429")


@pytest.fixture
def read(tmp_path):
    def read(*rows, config=None, **keys):
        summary = {"version": 2, "results": rows, "stats": {"successes": 0}, **keys}
        document = {"results": summary, "config": config} if config else summary
        return read_content(tmp_path, "promptfoo", document)

    return read


def test_errors_are_told_from_failures_in_older_versions(read):
    bare = {"success": False, "gradingResult": None}
    [results] = read(
        row("a", OK),
        row("b", WRONG),
        row("c", **bare, error="503", response={"error": "503"}),
        row("d", **bare, error="Error: thrown", response=None),
        row("e", **bare, error="Expected output to contain x"),
        row("f", OK, BUSY),
        row("g", WRONG, BUSY),
        row("h", grade("not-llm-rubric", True, "API error: 429")),
        row("i", grade("llm-rubric", False, "The answer is rude.")),
    )
    missing = "missing"
    expected = [True, False, missing, missing, False, missing, False, missing, False]
    assert outcomes(results, "pass") == expected


def test_a_graders_error_under_a_threshold_leaves_the_case_open(read):
    open_case = row("a", WRONG, BUSY)
    open_case["gradingResult"]["reason"] = "Aggregate score 0.00 < 0.5 threshold"
    assert outcomes(read(open_case)[0], "pass") == ["missing"]


def test_older_named_scores_are_sums(read):
    named = grade("contains", True, metric="pass")
    [results] = read(row("a", named, named, namedScores={"pass": 2}))
    assert outcomes(results, "namedScores.pass") == [1]


@pytest.mark.parametrize(
    ("check", "is_plain"),
    [
        (grade("not-icontains", True), True),
        (grade("rouge-n", True), True),
        (grade("similar", True), False),
        (grade("python", True), False),
        (grade("a-new-kind", True), False),
        (grade("equals", True, value="file://ask.py:judge"), False),
        (grade("equals", True, transform="ask(output)"), False),
        (grade("assert-set", True, **{"assert": [{"type": "g-eval"}]}), False),
    ],
)
def test_the_pass_is_plain_only_if_every_assertion_is(read, check, is_plain):
    [results] = read(recent(0, "a", OK), recent(1, "b", OK, check))
    assert ("pass" in plain_metrics(results)) == is_plain


def test_ids_follow_variables_and_assertions_and_never_order(read):
    def ids(*rows):
        return {one.input["q"]: one.id for one in read(*rows)[0].samples}

    first = ids(recent(0, "a", OK), recent(1, "b", OK))
    assert first == ids(recent(0, "b", OK), recent(1, "a", OK, vars={"q": "a", "__evalId": "x"}))
    assert first["a"] != ids(recent(0, "a", grade("contains", True, value="")))["a"]


def test_a_description_names_a_case_unless_it_quotes_the_test(read):
    described = {"Refund policy": "Can I?", "Asks of ALICE": "alice", "my pin": "Is my pin 12?"}
    rows = [recent(n, text, OK) for n, text in enumerate([*described.values(), "Can I?"])]
    for one, description in zip(rows, [*described, "Same test"], strict=True):
        one["testCase"]["description"] = description
    samples = read(*rows)[0].samples
    assert [one.group_id[:-16].partition(" [")[0] for one in samples] == [
        "Refund policy",
        "",
        "",
        "Refund policy",
    ]


def test_names_hold_no_prompt_and_no_address(read):
    address = {"id": "https://app.example/chat?key=sk-secret"}
    rows = [recent(0, "a", OK, promptIdx=n, provider=address) for n in range(2)]
    rows.append(recent(0, "a", OK, promptIdx=2, prompt={"raw": "Hello", "label": "Hello"}))
    systems = read(*rows)
    names = ["provider-1/prompt-1", "provider-1/prompt-1+2", "echo/prompt-2"]
    assert [one.name for one in systems] == names
    assert "sk-secret" not in repr(systems)


def test_older_rows_take_their_prompts_number_from_the_table(read):
    rows = [row("a", OK, prompt={"raw": text, "display": text}) for text in ("Ask a", "Say a")]
    systems = read(*rows, table={"head": {"prompts": [{"display": "Say a"}, {"display": "Ask a"}]}})
    assert [(one.name, one.system["prompt"]) for one in systems] == [
        ("echo/prompt-1", "Say a"),
        ("echo/prompt-2", "Ask a"),
    ]


def test_absent_rows_make_a_partial_run_and_absent_tests_a_selection(read):
    [gap] = read(recent(0, "a", OK), recent(2, "c", OK))
    assert (gap.is_finished, gap.n_planned_cases) == (False, 3)
    [stopped] = read(row("a", OK), config={"tests": [{"vars": {"q": q}} for q in "abc"]})
    assert (stopped.is_finished, stopped.n_planned_cases, stopped.selection) == (False, 3, None)
    config = {"tests": [{"vars": {"q": ["a", "b"]}}, {"vars": {"q": "c"}}]}
    assert read(row("a", OK), row("b", OK), config=config)[0].selection
    assert not read(row("a", OK), row("b", OK), row("c", OK), config=config)[0].selection


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"version": 4}, "only versions 1 to 3"),
        ({"table": {"head": {"prompts": ["same", "same"]}}}, "share a name"),
        (
            {
                "prompts": [
                    {"label": "Say {{q}}", "provider": "echo", "metrics": {"testFailCount": 1}}
                ]
            },
            "states 0 passes",
        ),
    ],
)
def test_bad_files_are_refused(read, keys, message):
    with pytest.raises(ConfigError, match=message):
        read(row("a", OK), **keys)
