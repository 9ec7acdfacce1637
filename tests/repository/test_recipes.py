"""Each test follows one row of the table in docs/architecture.md, on a copy of the packages."""

import json
import math
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import pytest

from support.paths import ROOT
from support.workdir import finish, rows
from support.workspace import serving_workspace

PACKAGES = {
    "oloproof": "oloproof",
    "runner": "runner/oloproof_runner",
    "gatekeeper": "gatekeeper/oloproof_gatekeeper",
}


@dataclass
class Copy:
    """The copied packages. Their files are named as on the page."""

    folder: Path

    @property
    def variables(self):
        return {"PYTHONPATH": str(self.folder)}

    def path(self, name):
        package, _, rest = name.partition("/")
        return self.folder / Path(PACKAGES[package]).name / rest

    def create(self, name, source):
        with self.path(name).open("x", encoding="utf-8") as file:
            file.write(dedent(source))

    def append(self, name, source):
        path = self.path(name)
        path.write_text(path.read_text("utf-8") + dedent(source), "utf-8")

    def insert(self, name, text, *, before="", after=""):
        path, anchor = self.path(name), after + before
        source = path.read_text("utf-8")
        assert source.count(anchor) == 1, f"{name} must hold {anchor!r} exactly once"
        path.write_text(source.replace(anchor, after + text + before), "utf-8")

    def cli(self, workdir, *arguments):
        return workdir.process(*arguments, env=os.environ | self.variables)

    def python(self, source):
        """Return the JSON that the program prints."""
        command, env = [sys.executable, "-c", dedent(source)], os.environ | self.variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return finish(subprocess.Popen(command, env=env, **pipes)).json


@pytest.fixture
def copy(tmp_path, monkeypatch):
    folder = tmp_path / "packages"
    for package in PACKAGES.values():
        shutil.copytree(ROOT / package, folder / Path(package).name)
    # Python imports from the current folder first, and the repository's would hide the copy.
    monkeypatch.chdir(tmp_path)
    return Copy(folder)


def test_a_command(copy, workdir):
    command = '''
        def greet(name: str) -> int:
            """Greet someone."""
            print(f"Hello, {name}")
            return 3
    '''
    copy.create("oloproof/cli/commands/greet.py", command)
    copy.insert("oloproof/cli/app.py", '"greet",', after="\nCOMMANDS = (")

    done = copy.cli(workdir, "greet", "Ada")
    assert (done.code, done.out) == (3, "Hello, Ada\n")
    assert "Greet someone." in copy.cli(workdir, "--help").out


def test_an_interval_method(copy, gated):
    method = """
        import math
        from oloproof_gatekeeper.intervals.method import INDEPENDENT_CASES, Method, rounded_outward

        METHOD = Method(id="wide@1", purpose="A pass rate", assumption=INDEPENDENT_CASES)

        def interval(passes, failures, missing, alpha):
            size = passes + failures + missing
            reach = math.sqrt(-math.log(alpha) / (2 * size))
            return rounded_outward(passes / size - reach, 1 - failures / size + reach)
    """
    choice = """
        from oloproof_gatekeeper.intervals import wide

        def _fit_wide(sample):
            seen = sample.value[sample.observed]
            counts = np.array([seen.sum(), len(seen) - seen.sum(), len(sample.value) - len(seen)])
            bounds = lambda alpha, growth: wide.interval(*counts * growth, alpha)
            return Fit(float(seen.mean()), wide.METHOD, bounds)
    """
    listing = """
        from oloproof_gatekeeper.intervals import wide

        METHODS += (wide.METHOD,)
    """
    trials = """
        from oloproof_gatekeeper.intervals import wide

        OF_METHODS[wide.METHOD.id] = lambda effort: [
            enumerated("two outcomes", (1, 0), [20], lambda seen: wide.interval(*seen, 0, ALPHA))
        ]
    """
    select = "gatekeeper/intervals/select.py"
    copy.create("gatekeeper/intervals/wide.py", method)
    copy.append(select, choice)
    for_rates = "_fit_wide(sample) if design.spec.kind.is_rate else "
    copy.insert(select, for_rates, before="_fit_average(sample, design)")
    copy.append("gatekeeper/intervals/registry.py", listing)
    copy.append("gatekeeper/audit/trials.py", trials)

    assert "wide@1  exact" in copy.cli(gated, "methods").out
    [metric] = copy.cli(gated, "inspect", "latest", "--json").json["metrics"]
    assert metric["method"] == "wide@1"
    assert metric["interval"]["lower"] == pytest.approx(1 - math.sqrt(math.log(40) / 120))
    # `methods --audit` would also audit the whole gate, which takes far longer.
    audited = copy.python("""
        from oloproof_gatekeeper.audit import audit
        print(audit(quick=True).methods[-1].model_dump_json())
    """)
    assert (audited["method"], audited["admitted"]) == ("wide@1", True)
    assert audited["worst"]["error"] > 0


def test_a_finding(copy, gated):
    finding = """
        def demo_findings(candidate):
            if candidate.run.project == "demo":
                yield Finding(reason=Reason.ONLY_A_DEMO, remedy="Gate the real project.")
    """
    vocabulary, decide = "gatekeeper/vocabulary.py", "oloproof/decisions/decide.py"
    copy.insert(vocabulary, 'ONLY_A_DEMO = "only_a_demo"\n    ', before="EVIDENCE_STALE = ")
    copy.append(vocabulary, "FINDING_REASONS += (Reason.ONLY_A_DEMO,)\n")
    copy.append("oloproof/decisions/findings.py", finding)
    copy.append(decide, "from oloproof.decisions.findings import demo_findings\n")
    copy.insert(decide, "*demo_findings(candidate), ", before="*pair_findings(")

    assert gated.cli("gate", "latest").code == 0
    done = copy.cli(gated, "gate", "latest", "--json")
    [decision] = done.json["decisions"]
    assert (done.code, decision["state"]) == (3, "INSUFFICIENT_EVIDENCE")
    assert (decision["reasons"], decision["withheld"]) == (["only_a_demo"], True)
    assert "Gate the real project." in done.out


def test_a_field_of_a_record(copy, gated):
    assert gated.cli("push", "--to", "before").code == 0
    [old_bundle] = (gated.path / "before").glob("**/manifest.json")
    old_format = json.loads(old_bundle.read_text())["version"]

    field = "    remark: Annotated[str | None, Egress.JUDGE_RATIONALES] = None\n"
    step = 'STEPS.append(lambda db: db.execute("ALTER TABLE judgments ADD remark VARCHAR"))\n'
    older = f'    if version <= {old_format}:\n        expected.discard("remark")\n'
    filling = 'judgment.remark = "canary-remark"\n        '
    copy.insert("runner/records.py", field, before="    rationale: ")
    copy.insert("runner/engine/scoring.py", filling, before="judgment.criterion = ")
    copy.append("runner/store/migrations.py", step)
    copy.insert("oloproof/bundles/format.py", "1 + ", after="\nFORMAT_VERSION = ")
    copy.insert("oloproof/bundles/rows.py", older, before="    if version == 1:\n")

    gated.project(rows(60), egress=["judge_rationales"])
    assert copy.cli(gated, "gate").code == 0
    stored = copy.python(f"""
        import json, pathlib
        from oloproof_runner.store import Store
        store = Store(pathlib.Path({str(gated.path / ".oloproof")!r}))
        runs = [store.run(name).results() for name in ("latest~1", "latest")]
        print(json.dumps([[one.judgments["right"].remark for one in run] for run in runs]))
    """)
    assert stored == [[None] * 60, ["canary-remark"] * 60]
    for name, egress, remark in [
        ("listed", "judge_rationales", "canary-remark"),
        ("unlisted", "raw_outputs", None),
    ]:
        gated.config(egress=[egress])
        assert copy.cli(gated, "push", "--to", name).code == 0
        [cases] = (gated.path / name).glob("**/cases.jsonl")
        pushed = map(json.loads, cases.read_text().splitlines())
        assert [row["judgments"]["right"]["remark"] for row in pushed] == [remark] * 60
    assert copy.cli(gated, "verify", old_bundle.parent).code == 0
    assert copy.cli(gated, "verify", cases.parent).code == 0


def test_a_workspace_route(copy, tmp_path):
    handler = '''
    async def whoami(self, request, caller):
        """Return the admin who calls."""
        return answer(caller)

'''
    route = """WorkspaceRoute(
        "GET", "/v1/whoami", self.whoami, Principal, roles=ADMINS, project=Access.NONE
    ),"""
    copy.insert("oloproof/workspace/api/tokens.py", handler, before="    def routes(")
    copy.insert("oloproof/workspace/api/tokens.py", route, after="return [")

    with serving_workspace(tmp_path / "data", **copy.variables) as workspace:
        assert workspace.client.get("/v1/whoami").json()["role"] == "admin"
        pusher = {"Authorization": f"Bearer {workspace.issue('pusher')['token']}"}
        refused = workspace.client.get("/v1/whoami", headers=pusher)
    assert refused.status_code == 403
    assert "this needs the role admin" in refused.text


def test_a_workspace_table(copy, tmp_path):
    data = tmp_path / "data"

    def query(statement):
        with closing(sqlite3.connect(data / "workspace.sqlite")) as db:
            return db.execute(statement).fetchone()[0]

    with serving_workspace(data) as workspace:
        token = workspace.issue("pusher")["id"]
    old_format = query("PRAGMA user_version")

    step = 'STEPS.append(lambda tx, data: tx.execute("CREATE TABLE remarks (text TEXT)"))\n'
    copy.insert("oloproof/workspace/db/migrations.py", step, before="FORMAT_VERSION = ")

    with serving_workspace(data, **copy.variables) as workspace:
        assert token in workspace.client.get("/v1/tokens").text
    assert query("SELECT count(text) FROM remarks") == 0
    assert query("PRAGMA user_version") == old_format + 1
