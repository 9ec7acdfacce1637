import os
import pkgutil
import pty
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from oloproof import scaffold
from oloproof.cli import commands
from oloproof.cli.app import COMMANDS
from support.server import Server, in_turn, reply
from support.workdir import rows


def test_a_new_project_passes_its_gate(workdir):
    assert workdir.cli("init").code == 0
    done = workdir.cli("gate")
    assert done.code == 0 and "PASS" in done.out


def test_init_overwrites_nothing(workdir):
    mine = workdir.write("app.py", "# mine")
    assert workdir.cli("init").code == 2
    assert [*workdir.path.iterdir()] == [mine] and mine.read_text() == "# mine"


def test_init_can_be_run_twice(workdir):
    assert workdir.cli("init", "--ci", "github").code == 0
    (workdir.path / "app.py").unlink()
    assert "Wrote app.py." in workdir.cli("init").out
    for again in (workdir.cli("init"), workdir.cli("init", "--ci", "github")):
        assert again.code == 0 and "already there" in again.out


def test_init_leaves_out_what_a_run_left_in_a_template(workdir, tmp_path, monkeypatch):
    templates = shutil.copytree(scaffold._TEMPLATES, tmp_path / ".venv/templates")
    (templates / "starter/.oloproof").mkdir(exist_ok=True)
    (templates / "starter/.oloproof/store.duckdb").write_bytes(b"\xff")
    monkeypatch.setattr(scaffold, "_TEMPLATES", templates)
    assert workdir.cli("init").code == 0
    assert (workdir.path / "app.py").exists() and not workdir.store.home.exists()


def test_init_writes_guidance_for_coding_agents_and_edits_nothing(workdir):
    assert workdir.cli("init", "--agent").code == 0
    assert {path.name for path in workdir.path.iterdir()} == {".claude", "AGENTS.md"}
    assert scaffold.SKILL in (workdir.path / "AGENTS.md").read_text()
    mine = workdir.write("AGENTS.md", "# mine")
    done = workdir.cli("init", "--agent", "--example", "starter")
    assert done.code == 0 and scaffold.SKILL in done.out
    assert mine.read_text() == "# mine" and (workdir.path / "app.py").exists()


def test_check_warns_of_usage_that_an_endpoint_is_not_set_to_report(workdir):
    http = {"url": "http://127.0.0.1:9", "version": "1", "usage": {"output_tokens": "n"}}
    workdir.project(
        rows(3),
        system={"name": "app", "http": http},
        budget={"usd": 1, "tokens": 9},
        metrics=[{"id": "cost", "type": "cost"}],
    )
    said = workdir.cli("check", "--no-call").err
    assert "budget.usd" in said and "reports no cost_usd" in said and "budget.tokens" not in said


def test_init_can_point_at_the_users_function_and_only_warn(workdir):
    workdir.write("bot.py", "def reply(case):\n    return {'label': 'none'}\n")
    assert workdir.cli("init", "--system", "bot.py").code == 2
    assert workdir.cli("init", "--system", "bot:reply", "--advisory").code == 0
    done = workdir.cli("gate", "--json")
    assert (done.code, done.json["release_action"]) == (0, "WARN")


def test_check_tries_one_case_and_stores_nothing(workdir):
    with Server(lambda call: {"answer": call.json["q"]}) as server:
        workdir.project(rows(10), url=server.url, replicates=3)
        done = workdir.cli("check", "--case", "c7", "--json")
        assert workdir.cli("check", "--no-call").code == 0
        assert workdir.cli("check", "--case", "c70").code == 2
    assert (done.code, done.json["evaluators"][0]["status"]) == (0, "pass")
    assert "Cannot pass with 10 cases" in done.json["decidable"][1]
    assert [call.json for call in server.calls] == [{"q": 7}]
    assert not workdir.store.home.exists()


@pytest.mark.parametrize(("body", "cause"), [("1 / 0", "ZeroDivisionError"), ("{}", "no field")])
def test_check_refuses_a_case_that_cannot_be_measured(workdir, body, cause):
    workdir.project(rows(1), app=f"def answer(case):\n    return {body}\n")
    done = workdir.cli("check", "--include-content")
    assert done.code == 2 and cause in done.out


def test_doctor_says_that_a_key_is_set_and_not_what_it_is(workdir, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "canary-key-41")
    done = workdir.cli("doctor", "--json")
    assert (done.json["OPENAI_API_KEY"], done.json["ANTHROPIC_API_KEY"]) == ("set", "unset")
    assert "canary-key-41" not in done.out


def test_runs_are_listed_newest_first_and_found_by_any_reference(workdir):
    assert workdir.cli("runs", "--json").json == []
    workdir.project(rows(30)).cli("run")
    workdir.project(rows(30, wrong=30)).cli("run")
    newest, oldest = workdir.cli("runs", "--json").json
    assert (newest["exit_code"], oldest["exit_code"]) == (1, 0)
    assert oldest["run_id"] in workdir.cli("runs").out
    for reference in ("latest~1", oldest["run_id"], oldest["run_id"][-6:], oldest["run_id"][:-3]):
        assert workdir.store.run(reference).run.id == oldest["run_id"]
    assert [workdir.cli("inspect", name).code for name in ("run_", "latest~2")] == [2, 2]


def test_the_store_can_live_elsewhere(workdir, monkeypatch, tmp_path):
    monkeypatch.setenv("OLOPROOF_HOME", str(tmp_path / "it's elsewhere"))
    assert workdir.project(rows(30)).cli("gate").code == 0
    assert (tmp_path / "it's elsewhere/store.duckdb").exists() and not workdir.store.home.exists()


def test_a_case_shows_its_attempts_and_spans(workdir):
    with Server(in_turn(lambda _: reply(503, "busy"), lambda _: {"answer": "zero"})) as server:
        workdir.project(rows(1), url=server.url).cli("run")
    shown = workdir.cli("inspect", "latest", "--case", "c0").out
    for part in ('"q": 0', '"answer": 0', '"zero"', "2 attempts", "HTTP 503: busy"):
        assert part in shown
    tree = [line.split()[0] for line in shown.partition("spans:\n")[2].splitlines()]
    assert tree == ["case", "attempt", "attempt", "evaluator"]


def test_users_text_cannot_drive_the_terminal_or_the_workflow(workdir):
    text = "\x1b[2J\n::error::x ##[error]y [bold]z\ud800\u202e"
    workdir.project([{"id": "a", "input": {"q": text}, "expected": {"answer": "no"}}])
    commands = ("run --include-content", "inspect latest --failures", "inspect latest --case a")
    for shown in (workdir.cli(*command.split()).out for command in commands):
        assert "[bold]z" in shown
        assert not any(bad in shown for bad in ("\x1b", "##[", "\u202e", "\ud800"))
        assert not any(line.lstrip().startswith("::") for line in shown.splitlines())


def test_a_terminal_gets_a_bar_with_the_running_estimate(workdir):
    app = "import time\ndef answer(case):\n    time.sleep(0.1)\n    return {'answer': case['q']}\n"
    workdir.project(rows(20), app=app, concurrency={"system": 2})
    ours, theirs = pty.openpty()
    shown = b""
    with workdir.spawn("gate", stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0 and b"right 100.0%" in shown and b"/20" in shown


def test_plan_says_what_the_suite_can_decide(workdir):
    [rule] = workdir.project(rows(30)).cli("plan", "--json").json["rules"]
    assert (rule["passes_at"], rule["fewest_cases"]) == (pytest.approx(29 / 30), 17)
    assert "29 of 30" in workdir.cli("plan").out


def test_more_cases_are_priced_from_the_run(workdir):
    app = """
        from oloproof import current_case
        def answer(case):
            current_case().usage(input_tokens=10, cost_usd=0.5)
            return {"answer": case["q"]}
    """
    assert workdir.project(rows(30, wrong=3), app=app).cli("run").code == 3
    [rule] = workdir.cli("plan", "latest", "--run", "--json").json["rules"]
    more = rule["more_cases"]
    assert (rule["price"]["tokens"], rule["price"]["usd"]) == (10 * more, more / 2)
    workdir.write("cases.jsonl", rows(40, wrong=3))
    estimate = workdir.cli("run", "--estimate", "--json").json
    assert (estimate["calls"], estimate["reused"], estimate["price"]["usd"]) == (10, 30, 5)
    assert len(workdir.store.runs(5)) == 1


def test_methods_are_listed_and_audited(workdir):
    listed = [method["id"] for method in workdir.cli("methods", "--json").json["methods"]]
    audited = workdir.cli("methods", "--audit", "--quick")
    verdicts = {
        line.split()[0]: "admitted" in line for line in audited.out.splitlines()[2:] if "@" in line
    }
    assert audited.code == 0 and "clopper_pearson_missing_bounded@1" in listed
    assert [name for name, admitted in verdicts.items() if admitted] == listed
    assert any("normal" in name for name in verdicts.keys() - listed)


@pytest.mark.parametrize(
    ("arguments", "code"), [("--help", 0), ("--version", 0), ("gate --help", 0), ("", 2)]
)
def test_asking_for_help_is_no_mistake_and_asking_for_nothing_is(workdir, arguments, code):
    done = workdir.cli(*arguments.split())
    assert (done.code, "oloproof" in done.out, "..." in done.out.replace("]...", "")) == (
        code,
        True,
        False,
    )


@pytest.mark.parametrize("command", ["signoff", "evaluators probe"])
def test_an_unknown_command_exits_2_with_a_json_error(workdir, command):
    done = workdir.cli(*command.split(), "latest", "--json")
    assert (done.code, done.json["type"], done.json["exit_code"]) == (2, "error", 2)
    assert done.json["message"].startswith(f"No such command {command.split()[-1]!r}")


def test_every_command_module_is_in_the_table():
    modules = {module.name for module in pkgutil.iter_modules(commands.__path__)}
    assert modules == {*COMMANDS, "action"}


def test_a_command_imports_no_other_command():
    program = (
        "import sys; from oloproof.cli import execute; execute(['gate', '--help']);"
        "print(*(name for name in sys.modules if '.cli.commands.' in name), file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr == "oloproof.cli.commands.gate\n"


def test_help_imports_no_heavy_library():
    heavy = "numpy", "scipy", "duckdb", "aiohttp", "pydantic", "boto3", "httpx", "jinja2"
    program = (
        "import sys; from oloproof.cli import execute; execute(['--help']);"
        f"sys.exit(' '.join(set({heavy}) & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and "gate" in done.stdout
