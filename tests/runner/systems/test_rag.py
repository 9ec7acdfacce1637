"""A staged system's context, and when each of its stages is reused."""

import hashlib
import json

import pytest

from oloproof import Passage, Retrieval, evaluate, rag_system
from oloproof.evaluators import HitRate
from oloproof_runner.store.rows import query_run
from oloproof_runner.systems.rag.retriever_code import retriever_code
from support.planted import APP, calls, configure, row, staged
from support.systems import call_once, outcome

CASES = [row("a"), row("b", "d3")]
READS_FILES = """
import functools
from pathlib import Path

from oloproof import rag_system


def log(stage):
    with open(Path.cwd().parent / "calls.log", "a") as file:
        file.write(stage + "\\n")


@functools.cache
def shared():
    return Path("shared.txt").read_text()


@rag_system(name="shelf", depth=1, top_k=1)
class Shelf:
    def __init__(self):
        self.built = Path("built.txt").read_text()

    def retrieve(self, case, depth):
        log("retrieve")
        text = self.built + Path("index.txt").read_text() + (shared() if case["size"] else "")
        return {"depth": 1, "candidates": [{"doc_id": "d0", "text": text}]}

    def generate(self, case, context):
        log("generate")
        shared()
        return {"answer": context[0].text + Path("prompt.txt").read_text()}
"""


def after(workdir, *options):
    assert workdir.cli("run", *options).code in (0, 1, 3)
    return calls(workdir)


def answers(workdir):
    return [result.output["answer"] for result in workdir.store.run("latest").results()]


def test_a_change_repeats_only_the_stages_that_rest_on_it(workdir):
    staged(workdir, CASES)
    assert after(workdir) == (2, 2)
    assert after(workdir) == (0, 0)
    workdir.write("app.py", APP.replace("briefly", "fully"))
    assert after(workdir) == (0, 2)
    configure(workdir, {"top_k": 4, "token_budget": 20})
    assert "2 retrievals reused" in workdir.cli("run").out
    assert (calls(workdir), answers(workdir)) == ((0, 2), ["yes", "yes"])
    for result in workdir.store.run("latest").results():
        [timings] = json.loads(result.execution.artifacts_json)["stage_timings/v1"]
        assert result.execution.latency_ms == pytest.approx(sum(timings.values()))
        assert (result.execution.cost_usd, timings["retrieval_ms"] > 0) == (3, True)

    assert after(workdir, "--no-cache") == (2, 2)
    workdir.cli("gate")
    assert calls(workdir) == (2, 2)
    # Timings differ from call to call, and cost no second judgment.
    assert query_run(workdir.store.run("latest"), "SELECT count(reused_from) FROM judgments") == [
        (2,)
    ]
    for rag, system in (({"index_version": "2"}, {}), ({"depth": 4}, {}), ({}, {"version": "2"})):
        configure(workdir, rag, system)
        assert after(workdir) == (2, 2)
    workdir.write("app.py", APP.replace('PREFIX = "d"', 'PREFIX = "e"'))
    assert (after(workdir), answers(workdir)) == ((2, 2), ["no", "no"])


def test_no_changed_file_leaves_a_stale_answer(workdir):
    cases = [row("a", size=0), row("b")]
    staged(workdir, cases, app=READS_FILES, concurrency={"system": 1})
    for name in ("built", "index", "shared", "prompt"):
        workdir.write(f"{name}.txt", name[0])
    assert (after(workdir), answers(workdir)) == ((2, 2), ["bip", "bisp"])
    workdir.write("prompt.txt", "P")
    assert (after(workdir), answers(workdir)) == ((0, 2), ["biP", "bisP"])
    # The run before never opened the index, yet its answers rest on it.
    workdir.write("index.txt", "I")
    assert workdir.cli("gate", "latest", "--json").json["evidence"] == "stale"
    assert (after(workdir), answers(workdir)) == ((2, 2), ["bIP", "bIsP"])
    # `generate` opened this one, and `retrieve` took it from memory.
    workdir.write("shared.txt", "S")
    assert (after(workdir), answers(workdir)) == ((2, 2), ["bIP", "bISP"])
    workdir.write("built.txt", "B")
    assert (after(workdir), answers(workdir)) == ((2, 2), ["BIP", "BISP"])


def test_a_module_imported_during_a_call_may_use_the_prompt(workdir):
    app = APP.replace('log("retrieve")', 'log("retrieve"); import late')
    staged(workdir, CASES, app=app).write("late.py", "from app import PROMPT\n")
    assert after(workdir) == (2, 2)
    workdir.write("app.py", app.replace("briefly", "fully"))
    assert after(workdir) == (2, 2)


SOURCE = """
PROMPT = "old"
{top}
def ask(): return PROMPT
@rag_system(name="s", depth=5, top_k=3)
class Shelf{bases}:
    def retrieve(self, case, depth): return {retrieve}
    def generate(self, case, context): return ask(), "old"
"""


@pytest.mark.parametrize(
    ("parts", "other", "counts"),
    [
        ({}, "", False),
        ({"top": "def unused(): return 1"}, "x = 1", False),
        ({"retrieve": "PROMPT"}, "", True),
        ({"retrieve": "ask()"}, "", True),
        ({"retrieve": "self.generate(case, [])"}, "", True),
        ({"retrieve": "getattr(self, case)"}, "", True),
        ({"retrieve": "globals()[case]"}, "", True),
        ({"retrieve": "library(self)"}, "", True),
        ({"bases": "(Base)"}, "", True),
        ({"top": "INDEX = build(PROMPT)"}, "", True),
        ({"top": "@register\ndef hook(): return PROMPT"}, "", True),
        ({"top": "def unused(): return 'old'"}, "", True),
        ({}, "from app import ask", True),
        ({}, "def (", True),
    ],
)
def test_a_prompt_counts_for_the_retriever_if_it_could_reach_it(tmp_path, parts, other, counts):
    def digest(source):
        (tmp_path / "app.py").write_text(source)
        (tmp_path / "other.py").write_text(other)
        files = {"app.py": hashlib.sha256(source.encode()).hexdigest(), "other.py": ""}
        return retriever_code(tmp_path, files, "app.py", "Shelf").digest

    source = SOURCE.format_map({"top": "", "bases": "", "retrieve": "[]"} | parts)
    changed = source.replace("old", "new").replace("top_k=3", "top_k=4")
    assert (digest(source) != digest(changed)) == counts


def test_the_context_ends_at_the_first_overrun_and_a_retry_keeps_the_retrieval(tmp_path):
    (tmp_path / "app.py").write_text(
        """
from oloproof import TransientError, rag_system

@rag_system(name="s", depth=4, top_k=3, token_budget=5, citations_path="from.ids")
class Shelf:
    calls = ""
    def retrieve(self, case, depth):
        self.calls += "r"
        return {"depth": 4, "candidates": [{"doc_id": t, "text": t} for t in case]}
    def count_tokens(self, passage):
        return len(passage.text)
    def generate(self, case, context):
        self.calls += "g"
        if self.calls == "rg":
            raise TransientError("busy", retryable=True)
        return {"calls": self.calls, "from": {"ids": [p.doc_id for p in context]}}
"""
    )
    done = call_once({"rag": {"object": "app:Shelf"}}, ["aaa", "bbb", "c", "d"], root=tmp_path)
    assert outcome(done) == {"calls": "rgg", "from": {"ids": ["aaa"]}}
    artifacts = json.loads(done.artifacts_json)
    [context] = artifacts["context/v1"]
    assert [(d["doc_id"], d["position"], d["reason"]) for d in context["dropped"]] == [
        ("bbb", 2, "token_budget"),
        ("c", 3, "token_budget"),
        ("d", 4, "top_k"),
    ]
    assert (context["items"][0]["text"], context["token_budget"]) == ("aaa", 5)
    assert artifacts["citations/v1"] == [{"ids": ["aaa"]}]


@pytest.mark.parametrize(
    ("old", "new", "rag", "message"),
    [
        ("", "", {"top_k": 9}, "top_k is 9, but depth is 5"),
        ("depth=5", "depth=0", {}, "depth of app:Shelf"),
        ("def count_tokens", "def count", {}, "count_tokens(passage)"),
        ("def generate", "def answer", {}, "no method generate(input, context)"),
        ("case, depth)", "case)", {}, "retrieve must take (input, depth)"),
        ("@rag_system", "# ", {}, "needs both depth and top_k"),
        ("return Retrieval(depth=depth, candidates=found)", "return found", {}, "must be a map"),
    ],
)
def test_a_class_that_does_not_fit_exits_2(workdir, old, new, rag, message):
    done = staged(workdir, CASES, app=APP.replace(old, new), rag=rag).cli("run")
    assert (done.code, message in done.err) == (2, True), done.err


def test_the_sdk_reuses_retrievals_only_under_a_version(workdir, monkeypatch):
    monkeypatch.chdir(workdir.path)
    made = []

    def stages_called(prompt, doc, **options):
        @rag_system(name="s", depth=1, top_k=1, **options)
        class Shelf:
            def retrieve(self, case, depth):
                made.append("retrieve")
                return Retrieval(1, [Passage(doc)])

            def generate(self, case, context):
                made.append("generate")
                return prompt

        made.clear()
        evaluate(system=Shelf, dataset=CASES[:1], evaluators=[HitRate(1)])
        return made

    both = ["retrieve", "generate"]
    assert stages_called("p", "d0") == both
    assert stages_called("p", "d0") == both
    assert stages_called("p", "d0", version="1") == both
    assert stages_called("p", "d0", version="1") == []
    assert stages_called("q", "d0", version="1") == ["generate"]
    assert stages_called("q", "d1", version="1") == both
