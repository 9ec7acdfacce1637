import ast
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest

import oloproof
from oloproof_runner import guest
from oloproof_runner.artifacts import agent, rag
from oloproof_runner.errors import ContractError
from support.artifacts import recorded
from support.server import Server
from support.workdir import rows

STEP = {"index": 1, "kind": "final"}
MODELS = [name for name in oloproof.__all__ if hasattr(rag, name) or hasattr(agent, name)]


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        ("retrieval", {"candidates": []}, "retrieval/v1.depth: is required"),
        ("retrieval", {"depth": True, "candidates": []}, ".depth: must be a valid integer"),
        ("retrieval", {"depth": 1, "candidates": [{"doc_id": "a"}] * 2}, "candidates holds 2"),
        ("retrieval", {"depth": 1, "candidates": ["secret"]}, ".candidates[0]: must be a map"),
        ("context", {"items": [], "dropped": [{"doc_id": "a"}]}, ".dropped[0].reason"),
        ("context", {"items": [{"doc_id": "a", "position": 0}]}, ".items[0].position"),
        ("citations", {"ids": "secret"}, "citations/v1.ids"),
        ("stage_timings", {"retrieval_ms": -1}, ".retrieval_ms"),
        ("agent_trajectory", {"steps": [STEP, STEP]}, "steps[1].index is 1"),
        ("agent_trajectory", {"steps": [STEP | {"kind": "secret"}]}, ".steps[0].kind"),
        ("agent_trajectory", {"steps": [STEP | {"kind": "tool_call"}]}, "needs a tool_name"),
        ("agent_trajectory", {"steps": [], "truncted": True}, ".truncted: unknown key"),
        (
            "agent_trajectory",
            {"steps": [], "constraints": [{"name": "a", "passed": "false"}]},
            ".constraints[0].passed",
        ),
    ],
)
def test_a_malformed_artifact_names_its_field_and_not_its_value(kind, data, message):
    with pytest.raises(ContractError) as raised:
        recorded(**{kind: data})
    assert message in str(raised.value) and "secret" not in str(raised.value)


def test_users_values_are_kept_exactly():
    odd = {"order": 2**64 + 1, "text": "\ud83d"}
    case = recorded(
        agent_trajectory={"steps": [STEP | {"arguments": odd}]},
        context={"items": [{"doc_id": "a", "text": "\ud83d"}]},
        note=[odd],
    )
    assert case.artifacts("agent_trajectory/v1")[0]["steps"][0]["arguments"] == odd
    assert case.artifacts("context/v1")[0]["items"][0]["text"] == "\ud83d"
    assert case.artifacts("note") == [[odd]]


@pytest.mark.parametrize("depth", [2, 1])
@pytest.mark.parametrize("way", ["callable", "http", "recorded"])
def test_every_kind_of_system_has_its_artifacts_checked(workdir, way, depth):
    hits = {"depth": depth, "candidates": [{"doc_id": "a"}, {"doc_id": "b"}]}
    app = f"import oloproof\ndef answer(case):\n    oloproof.current_case().retrieval({hits})\n"
    workdir.project([rows(1)[0] | {"expected": {"relevant": [{"doc_id": "b"}]}}], app=app)
    answer = {"case_id": "c0", "input": {"q": 0}, "output": 1, "artifacts": {"retrieval": hits}}
    workdir.write("answers.jsonl", [answer])
    with Server(lambda call: {"hits": hits}) as server:
        how = {
            "callable": "app:answer",
            "http": {"url": server.url, "artifacts": {"retrieval/v1": "hits"}},
            "recorded": "answers.jsonl",
        }
        system = {"name": "s", "version": "1", "records": ["retrieval/v1"], way: how[way]}
        workdir.config(system=system, evaluators=[{"type": "mrr", "k": 2, "criterion": "right"}])
        done = workdir.cli("run")
    if depth == 1:
        assert (done.code, "candidates holds 2, but depth is 1" in done.err) == (2, True)
    else:
        assert workdir.cli("inspect", "--json").json["metrics"][0]["estimate"] == 0.5


def test_the_apps_models_have_the_fields_that_the_runner_checks():
    assert len(MODELS) == 11
    for name in MODELS:
        shape = getattr(rag, name, None) or getattr(agent, name)
        fields = {field.name for field in dataclasses.fields(getattr(oloproof, name))}
        assert fields == set(shape.model_fields), name


def test_what_an_app_imports_needs_only_the_standard_library():
    folders = [str(Path(oloproof.__file__).parents[1]), str(Path(guest.__file__).parents[2])]
    code = f"import sys; sys.path += {json.dumps(folders)}\n"
    code += f"from oloproof import rag_system, {', '.join(MODELS)}"
    subprocess.run([sys.executable, "-I", "-S", "-c", code], check=True)
    for path in Path(guest.__file__).parent.glob("*.py"):
        ast.parse(path.read_text(), feature_version=(3, 9))
