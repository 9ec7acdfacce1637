"""A staged system whose rows say how each case is to go. It logs its calls beside the project."""

APP = """
import os
from pathlib import Path

from oloproof import Passage, Retrieval, current_case, rag_system

PROMPT = "Answer briefly."
PREFIX = "d"


def log(stage):
    with open(Path.cwd().parent / "calls.log", "a") as file:
        file.write(stage + "\\n")


@rag_system(name="shelf", depth=5, top_k=3, token_budget=10)
class Shelf:
    def retrieve(self, case, depth):
        log("retrieve")
        current_case().usage(cost_usd=1)
        found = [Passage(doc_id=f"{PREFIX}{n}", text="x" * case["size"]) for n in range(depth)]
        return Retrieval(depth=depth, candidates=found)

    def count_tokens(self, passage):
        return len(passage.text)

    def generate(self, case, context):
        log("generate")
        current_case().usage(cost_usd=2)
        gold = context[0].text == "gold"
        again = os.environ.get("AGAIN")
        if case["quirk"] == "errors" or case["quirk"] == ("gold_errors" if gold else again):
            raise RuntimeError("down")
        held = any(passage.doc_id == case["wants"] for passage in context)
        right = {"dull": False, "flaky": bool(again), "picky": gold}.get(case["quirk"], held)
        return {"answer": "yes" if right else "no", "prompt": PROMPT}


def backwards(case, passages):
    return passages[::-1]
"""


def row(name, wants="d0", size=1, quirk="", **expected):
    usual = {
        "answer": "yes",
        "relevant": [{"doc_id": wants}],
        "gold_context": [{"doc_id": wants, "text": "gold"}],
    }
    given = {"wants": wants, "size": size, "quirk": quirk}
    return {"id": name, "input": given, "expected": usual | expected}


def staged(workdir, cases, *, app=APP, **config):
    workdir.project(cases, app=app)
    configure(workdir, **config)
    return workdir


def configure(workdir, rag=None, system=None, **config):
    described = {"name": "shelf", "rag": {"object": "app:Shelf", **(rag or {})}, **(system or {})}
    workdir.config(system=described, **config)


def calls(workdir):
    """Return how often each stage was called since the last time."""
    log = workdir.path.parent / "calls.log"
    lines = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return lines.count("retrieve"), lines.count("generate")
