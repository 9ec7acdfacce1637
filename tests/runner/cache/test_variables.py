"""The environment variables that an app or a Python evaluator reads."""

import os
from types import SimpleNamespace

import pytest

from oloproof import evaluate, system
from oloproof.evaluators import ExactMatch
from oloproof_runner.store.rows import query_run
from support.workdir import rows

ANSWERS = "\ndef answer(case):\n    return {{'answer': case['q'] if {} != 'bad' else None}}\n"
SETTINGS = """
from pydantic_settings import BaseSettings
class Settings(BaseSettings):
    model: str = "good"
"""
SPAWNS = """
import functools, multiprocessing, os
def read():
    return os.getenv("MODEL")
@functools.cache
def model():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(read)
""" + ANSWERS.format("model()")
READS = {
    "in a call": "import os" + ANSWERS.format("os.getenv('MODEL')"),
    "on import": "from os import environ\nM = environ.get('MODEL')" + ANSWERS.format("M"),
    "as bytes": "import os" + ANSWERS.format("os.environb.get(b'MODEL', b'').decode()"),
    "from a copy": "import os\nE = os.environ.copy()" + ANSWERS.format("E.get('MODEL')"),
    "as settings": SETTINGS + "S = Settings()" + ANSWERS.format("S.model"),
    "in a subprocess": "import subprocess\nM = subprocess.getoutput('echo $MODEL')"
    + ANSWERS.format("M"),
    "in a spawned worker": SPAWNS,
}


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    monkeypatch.delenv("MODEL", raising=False)


def reused(workdir):
    results = list(workdir.store.run("latest").results())
    calls = sum(result.execution.reused_from is not None for result in results)
    return calls, sum(j.reused_from is not None for r in results for j in r.judgments.values())


@pytest.mark.parametrize("way", READS)
def test_a_variable_that_is_set_later_ends_reuse(workdir, monkeypatch, way):
    assert workdir.project(rows(30), app=READS[way]).cli("run").code == 0
    monkeypatch.setenv("MODEL", "bad")
    assert workdir.cli("run").code == 1


def test_only_the_variables_that_were_read_count_and_they_outlive_a_prune(workdir, monkeypatch):
    app = "import urllib.request\nurllib.request.getproxies()\n" + READS["in a call"]
    monkeypatch.setenv("MODEL", "good")
    workdir.project(rows(30), app=app).cli("run")
    monkeypatch.setenv("UNREAD", "1")
    workdir.cli("run")
    assert reused(workdir) == (30, 30)
    workdir.cli("prune", "--keep", 1)
    monkeypatch.setenv("MODEL", "bad")
    assert workdir.cli("run").code == 1


def test_a_look_at_the_machine_reads_no_variable_and_no_folder(workdir, monkeypatch, tmp_path):
    """Providers' clients ask for the platform, and OpenTelemetry for installed plugins."""
    (libraries := tmp_path / "site-packages").mkdir()
    (libraries / "importlib_metadata.py").write_text(
        "import os, sys\ndef entry_points():\n"
        "    return [os.listdir(folder) for folder in sys.path if os.path.isdir(folder)]"
    )
    monkeypatch.setenv("PYTHONPATH", str(libraries), prepend=os.pathsep)
    app = """import ctypes.util, importlib_metadata, platform
platform.platform(), ctypes.util.find_library("absent"), importlib_metadata.entry_points()
"""
    workdir.project(rows(30), app=app + READS["in a call"]).cli("run", "--junit", "new.xml")
    monkeypatch.setenv("UNREAD", "1")
    assert workdir.cli("gate", "latest").code == 0
    workdir.cli("run")
    assert reused(workdir) == (30, 30)


def test_an_evaluators_variable_ends_the_reuse_of_its_judgments_alone(workdir, monkeypatch):
    workdir.write("checks.py", "import os\ndef right(case):\n    return 'STRICT' not in os.environ")
    right = {"type": "python", "function": "checks:right", "deterministic": True, "cacheable": True}
    assert workdir.project(rows(30), evaluators=[right]).cli("run").code == 0
    workdir.cli("run")
    assert reused(workdir) == (30, 30)
    workdir.cli("prune", "--keep", 1)
    monkeypatch.setenv("STRICT", "1")
    assert (workdir.cli("run").code, reused(workdir)) == (1, (30, 0))


def test_a_newly_installed_library_ends_reuse(workdir, monkeypatch, tmp_path):
    (tmp_path / "libraries/client-1.0.dist-info").mkdir(parents=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "libraries"), prepend=os.pathsep)
    workdir.project(rows(2)).cli("run")
    (tmp_path / "libraries/client-1.0.dist-info").rename(tmp_path / "libraries/client-2.dist-info")
    workdir.cli("run")
    assert reused(workdir)[0] == 0


class Client:
    def __init__(self):
        self.model = os.environ["MODEL"]


def evaluated(function):
    right = ExactMatch(criterion="right", field="answer")
    result = evaluate(system=system(version="1")(function), dataset=rows(2), evaluators=[right])
    cases = result.cases()
    calls_reused = all(case.execution.reused_from for case in cases)
    return SimpleNamespace(run=result.run, failed=cases[0].failed, reused=calls_reused)


@pytest.mark.parametrize("when", ["in a call", "beforehand"])
def test_the_sdk_reuses_calls_only_under_the_same_variables(workdir, monkeypatch, when):
    monkeypatch.chdir(workdir.path)

    def under(model):
        monkeypatch.setenv("MODEL", model)
        client = Client()
        if when == "beforehand":
            return evaluated(lambda case: {"answer": client.model == "good" and case["q"]})
        return evaluated(lambda case: {"answer": os.environ["MODEL"] == "good" and case["q"]})

    seen = [(one.failed, one.reused) for one in map(under, ("good", "good", "bad"))]
    assert seen == [(False, False), (False, True), (True, False)]
    assert type(os.environ) is os._Environ


def test_no_identity_depends_on_a_value_that_the_sdk_holds(workdir, monkeypatch):
    monkeypatch.chdir(workdir.path)

    def holding(model):
        return evaluated(lambda case: {"answer": model})

    first, second = holding("small"), holding("large")
    assert first.run.system == second.run.system
    assert not second.reused


def test_a_file_of_variables_ends_reuse_and_is_no_part_of_the_identity(workdir):
    workdir.project(rows(30), app="import dotenv\ndotenv.load_dotenv()\n" + READS["on import"])
    seen = []
    for model in ("good", "bad"):
        workdir.write(".env", f"MODEL={model}")
        seen.append((workdir.cli("run").code, workdir.store.run("latest").run.system))
    assert seen == [(0, seen[0][1]), (1, seen[0][1])]


def test_no_variable_leaves_in_a_bundle(workdir, monkeypatch):
    monkeypatch.setenv("MODEL", "a-private-name")
    workdir.project(rows(2), app=READS["on import"], egress=["system_config"]).cli("run")
    assert workdir.cli("export", "latest", "--output", "bundle").code == 0
    left = "".join(p.read_text() for p in (workdir.path / "bundle").rglob("*") if p.is_file())
    digests = [
        d for (d,) in query_run(workdir.store.run("latest"), "SELECT digest FROM variable_reads")
    ]
    assert digests and not [text for text in ("a-private-name", *digests) if text in left]


def test_which_changes_make_a_run_stale(workdir, monkeypatch):
    # Imported here, so that the other tests can run against an older release.
    from oloproof_runner.cache.changes import changed_variables

    app = "import os\ndict(os.environ), os.getenv('GITHUB_SHA'), os.getenv('APP_KEY')"
    for name in ("GITHUB_SHA", "GITHUB_ACTION", "APP_KEY", "MODEL"):
        monkeypatch.setenv(name, "first")
    workdir.project(rows(1), app=app + ANSWERS.format("0")).cli("run")
    stored, before = workdir.store.run("latest"), dict(os.environ)
    another_step = {"GITHUB_ACTION": "b", "SHLVL": "9", "AWS_REGION": "x", "PUSH_TOKEN": "t"}
    without_the_key = {name: value for name, value in before.items() if name != "APP_KEY"}
    assert changed_variables(stored, without_the_key | another_step) == []
    for name in ("GITHUB_SHA", "APP_KEY", "MODEL", "NEW_SETTING"):
        assert changed_variables(stored, before | {name: "second"}) == [name]


@pytest.mark.parametrize(
    "secret",
    [
        "os.environ['ACCOUNT']",
        "os.environ.setdefault('LOADED_KEY', 's3cret-' + 'value')",
        "open('conf/prod.env').read().split('\"')[1]",
    ],
)
def test_an_error_that_repeats_a_secret_is_masked(workdir, monkeypatch, secret):
    if "ACCOUNT" in secret:
        monkeypatch.setenv("ACCOUNT", "s3cret-value")
    workdir.write("conf/prod.env", 'export API_KEY="s3cret-value"\n')
    failing = f"raise ValueError('refused: ' + {secret})"
    workdir.project(rows(1), app=f"import os\ndef answer(case):\n    {failing}").cli("run")
    [result] = workdir.store.run("latest").results()
    assert "refused: [secret]" in result.execution.error_message
    workdir.write("app.py", f"import os\n{failing}")
    assert "refused: [secret]" in workdir.cli("run", "--include-content").err
