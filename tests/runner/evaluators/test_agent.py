import json

import pytest

from oloproof import evaluators as e
from oloproof.remote.gatekeeper import RemoteGatekeeper
from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.results import AssessmentRequest
from oloproof_runner.config.slices import parse_slice
from oloproof_runner.settings import Settings
from oloproof_runner.store.observations import observe
from support.artifacts import recorded, result
from support.workdir import rows

CUT, UNNAMED = "missing: trajectory_truncated", "missing: agent_not_named"
EXPECTED = {"tools": ["mix", "paint"], "route": ["lead", "hand"]}
ALLOWED = e.AgentToolPermissions({"lead": ["mix"], "hand": ["paint"]})


def took(text, expected=EXPECTED, **more):
    """`lead:mix=1` is a call with its agent and argument, `lead>hand` a handoff, `say` a message.

    A last `...` marks the trajectory as truncated.
    """
    steps = []
    for index, word in enumerate(text.removesuffix("...").split(), 1):
        if ">" in word:
            step = {"kind": "handoff", "agent": word.split(">")[0], "to_agent": word.split(">")[1]}
        elif word == "say":
            step = {"kind": "message"}
        else:
            agent, _, call = word.rpartition(":")
            tool, _, argument = call.partition("=")
            step = {"kind": "tool_call", "tool_name": tool, "agent": agent or None}
            step["arguments"] = {"n": json.loads(argument)} if argument else None
        steps.append({"index": index, **step})
    trajectory = {"steps": steps, "truncated": text.endswith("..."), **more}
    return recorded(expected, agent_trajectory=trajectory)


@pytest.mark.parametrize(
    ("evaluator", "results"),
    [
        (e.AgentMaxSteps(2), {"say a": True, "say a b": False, "a b...": CUT, "a b c...": False}),
        (
            e.AgentToolCalled("a", min_calls=2),
            {"a b a": True, "a b": False, "a a...": True, "a...": CUT},
        ),
        (
            e.AgentNoToolLoop(),
            {
                "": True,
                "a a b a": True,
                "a say a say a": False,
                "a=1 a=2 a=1": True,
                "a=1 a=1.0 a=1": False,
                "a=1 a=true a=1": True,
                "a a...": CUT,
                "a a a...": False,
            },
        ),
        (
            e.AgentToolSequence(),
            {
                "mix say paint": True,
                "paint mix": False,
                "mix": False,
                "mix...": CUT,
                "mix paint...": CUT,
                "paint...": False,
                "mix paint mix...": False,
            },
        ),
        (
            e.AgentToolSequence(ordered=False),
            {"paint mix": True, "mix": False, "paint...": CUT, "mix mix...": False},
        ),
        (e.AgentNoUndeclaredTool(), {"mix mix": True, "rm": False, "mix...": CUT, "rm...": False}),
        (
            e.AgentRoute(),
            {
                "lead:a lead:b hand:c": True,
                "lead>hand": True,
                "lead:a": False,
                "lead>hand lead:a...": False,
                "lead:a...": CUT,
                "a": UNNAMED,
                "lead> hand:a": True,
                "lead> a": UNNAMED,
                "lead>hand hand>": UNNAMED,
            },
        ),
        (
            ALLOWED,
            {
                "lead:mix hand:paint": True,
                "lead:paint": False,
                "guest:mix...": False,
                "lead:mix...": CUT,
                "lead:mix paint": UNNAMED,
                "lead:paint paint": False,
                "say": UNNAMED,
            },
        ),
        (
            e.AgentMaxHandoffs(1),
            {
                "x>y y:a": True,
                "x:a y:a x:a": False,
                "x>y...": CUT,
                "x>y y>z...": False,
                "x> y:a": True,
                "x> a > a x:a": UNNAMED,
                "x>y y>": UNNAMED,
                "x>y y>z z>": False,
                "a": UNNAMED,
            },
        ),
    ],
    ids=lambda value: getattr(value, "criterion", ""),
)
def test_whole_and_truncated_trajectories(evaluator, results):
    assert {steps: result(evaluator, took(steps)) for steps in results} == results
    assert result(evaluator, recorded(EXPECTED)) == "missing: artifact_absent"


def test_rows_declare_tools_and_routes():
    assert result(e.AgentToolSequence(), took("a", {})) == "excluded: no_declared_tools"
    assert result(e.AgentRoute(), took("x:a", None)) == "excluded: no_declared_route"
    assert result(e.AgentNoUndeclaredTool(), took("a", {"tools": []})) is False
    assert result(e.AgentToolSequence(), took("say", {"tools": []})) is True
    assert "not a list of names" in e.AgentRoute().row_problem(took("", {"route": "x"}).scenario)


@pytest.mark.parametrize(
    ("named", "checks", "expected"),
    [
        ([], {"a": True, "b": True}, True),
        ([], {"a": True, "b": False}, False),
        (["a"], {"a": True, "b": False}, True),
        ([], {}, "missing: no_agent_constraints"),
        (["a", "c"], {"a": True}, "missing: missing_agent_constraints"),
        (["a", "c"], {"a": False}, False),
    ],
)
def test_constraints_ignore_truncation(named, checks, expected):
    case = took("a...", constraints=[{"name": n, "passed": p} for n, p in checks.items()])
    assert result(e.AgentConstraintsSatisfied(constraints=named), case) == expected


@pytest.mark.parametrize(
    ("declaration", "values"),
    [
        ("first_tool", {"say b a": "b", "b...": "b", "say": None}),
        ("repeated_action", {"a b a": False, "a say a...": True, "a...": None}),
        ("route", {"x:a x>y y:a": "x>y", "x>y...": None, "a": None}),
        ("trajectory_length:1,2", {"a": "le_1", "a say": "le_2", "a...": None, "a b c...": "gt_2"}),
        ("tool_calls:1", {"a say": "le_1", "a b": "gt_1"}),
    ],
)
def test_slices(declaration, values):
    value = parse_slice(declaration).value
    assert {steps: value(took(steps)) for steps in values} == values
    assert value(recorded()) is None


@pytest.mark.parametrize("declaration", ["tool_calls", "tool_calls:4,2", "tool_calls:x", "route:1"])
def test_a_malformed_slice_is_refused(declaration):
    with pytest.raises(ValueError, match="write"):
        parse_slice(declaration)


APP = """
from oloproof import AgentStep, AgentTrajectory, current_case

def answer(case):
    call = AgentStep(1, "tool_call", tool_name="canary_tool", agent="canary_agent")
    steps = [call, AgentStep(2, "final")]
    current_case().agent_trajectory(AgentTrajectory(steps, truncated=case["q"] == 0))
    return {"answer": case["q"]}
"""


def agent_project(workdir, **config):
    system = {"name": "agent", "callable": "app:answer", "records": ["agent_trajectory"]}
    slices = ["first_tool", "route", "tool_calls:1"]
    return workdir.project(rows(40), app=APP, system=system, slices=slices, **config)


def test_quantiles_count_a_truncated_trajectory_as_missing(workdir):
    metrics = [
        {"id": source, "type": "quantile", "source": source, "quantile": 0.5}
        for source in ("agent_steps", "agent_tool_calls")
    ]
    agent_project(workdir, metrics=metrics)
    for _ in ("called", "reused"):
        workdir.cli("run")
        found = workdir.cli("inspect", "--json").json["metrics"][1:]
        assert [(metric["estimate"], metric["n_missing"]) for metric in found] == [(2, 1), (1, 1)]


@pytest.mark.parametrize("egress", [[], ["raw_inputs"], ["span_names"], ["artifacts"]])
def test_tool_and_agent_names_leave_only_under_their_category(workdir, egress):
    files = ("--summary-file", "out/summary.md", "--junit", "out/junit.xml", "--push", "out/pushed")
    (workdir.path / "out").mkdir()
    done = agent_project(workdir, egress=egress).cli("gate", *files, "--html", "out/report.html")
    assert done.code == 0 and "first_tool=canary_tool" in workdir.cli("inspect").out
    left = b"".join(p.read_bytes() for p in workdir.path.glob("out/**/*") if p.is_file())
    assert b"tool_calls:1=le_1" in left
    may = egress in (["span_names"], ["artifacts"])
    assert (b"canary_tool" in left, b"canary_agent" in left) == (may, may)
    assert ("canary_tool" in done.out) == may


def test_a_remote_gatekeeper_is_sent_no_tool_or_agent_name(workdir, monkeypatch):
    sent = []

    class Connection:
        def __init__(self, *arguments): ...

        def handshake(self): ...

        def post(self, path, question, kind):
            sent.append(question.model_dump_json())
            return assess(question)

    monkeypatch.setattr("oloproof.remote.gatekeeper.Connection", Connection)
    agent_project(workdir).cli("run")
    seen = observe(workdir.store.run("latest"))
    question = AssessmentRequest(candidate=seen, baseline=seen, policy=None, rules="all")
    assert RemoteGatekeeper("http://127.0.0.1:9", Settings())(question) == assess(question)
    assert "canary" not in sent[0] and "canary" in question.model_dump_json()
