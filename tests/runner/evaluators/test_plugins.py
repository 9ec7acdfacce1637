"""Evaluators that another installed distribution adds."""

import fcntl
import importlib
import re

import pytest
import yaml

from oloproof import ConfigError, evaluate
from oloproof.evaluators import ExactMatch
from oloproof.labels.view import instructions
from oloproof.workspace.jobs.restrictions import read_config
from support.plugins import Site, documented
from support.services import TOKEN, serving
from support.workdir import FLOOR, rows
from support.workspace import serving_workspace

ECHO = "def check(self, case):\n    return output_field(case, 'answer') == case.input['q']\n"
NO_MODEL = "calls_model: ClassVar[bool] = False\n"
SHORT = {"id": "short", "metric": "short", "min": 0.8}


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site.on_path(tmp_path / "site", monkeypatch)


@pytest.fixture
def example(workdir, tmp_path):
    """The documented plugin and config, in a folder that is not on this process's path."""
    site = Site(tmp_path / "site")
    site.install_documented()
    cases = [{"id": f"c{n}", "input": {"q": f"<think>a b c</think>it is {n}"}} for n in range(40)]
    cases += [
        {"id": "long", "input": {"q": "one two three four"}},
        {"id": "essay", "input": {"q": "one two three four"}, "metadata": {"kind": "essay"}},
        {"id": "number", "input": {"q": 7}},
    ]
    workdir.project(cases, **yaml.safe_load(documented("oloproof.yaml")))
    workdir.policy(SHORT)
    return site


def use(workdir, name, n_cases=4, **options):
    workdir.project(rows(n_cases), evaluators=[{"type": name, "criterion": "right", **options}])


def judged(workdir, criterion="right"):
    return [result.judgments[criterion] for result in workdir.store.run("latest").results()]


def outcomes(workdir, criterion="right"):
    return [one.reason or one.passed for one in judged(workdir, criterion)]


def test_the_documented_plugin_decides_and_is_judged_again_after_any_change(workdir, example):
    def gate():
        done = workdir.process("gate", "--json", env=example.environ)
        assert done.code == 0, done.err
        first = judged(workdir, "short")[0]
        return first.evaluator_version, bool(first.reused_from)

    original, _ = gate()
    assert outcomes(workdir, "short") == [*[True] * 40, False, "essay", "not_text"]
    assert gate() == (original, True)
    example.install_documented(version="1.1")
    upgraded, reused = gate()
    assert (upgraded == original, reused) == (False, False)
    source = example.path / "word_limit.py"
    source.write_text(source.read_text().replace("<= self.max_words", "<= self.max_words + 1"))
    assert gate()[0] not in (original, upgraded)
    assert outcomes(workdir, "short")[40] is True


def test_a_run_is_stale_once_its_plugin_changes(workdir, example):
    assert workdir.process("gate", env=example.environ).code == 0
    assert workdir.process("gate", "latest", env=example.environ).code == 0
    example.install_documented(version="1.1")
    done = workdir.process("gate", "latest", "--json", env=example.environ)
    assert (done.code, done.json["decisions"][0]["reasons"]) == (3, ["evidence_stale"])


def test_judgments_are_not_reused_unless_the_plugin_is_cacheable(workdir, site):
    check = "def check(self, case): return not os.path.exists('blocked')"
    use(workdir, site.plugin(NO_MODEL + check), 40)
    assert workdir.cli("gate").code == 0
    workdir.write("blocked", "")
    assert workdir.cli("gate").code == 1


@pytest.mark.parametrize(
    ("body", "base", "reasons"),
    [
        (ECHO, "Evaluator", ["evaluator_not_validated"]),
        (ECHO, "ExactMatch", ["evaluator_not_validated"]),
        (NO_MODEL + ECHO, "ExactMatch", ["lower_bound_meets_minimum"]),
    ],
)
def test_a_plugin_needs_validation_unless_it_declares_otherwise(workdir, site, body, base, reasons):
    use(workdir, site.plugin(body, base), 40)
    assert workdir.cli("gate", "--json").json["decisions"][0]["reasons"] == reasons


def test_whatever_goes_wrong_in_a_check_is_missing(workdir, site, monkeypatch):
    monkeypatch.setenv("OLOPROOF_EVALUATOR_TIMEOUT_S", "2")
    name = site.plugin("""
        def check(self, case):
            print("noise", flush=True)
            match case.input["q"]:
                case 0: raise RuntimeError("the model is down")
                case 1: sys.exit(1)
                case 2: re.match("(a+)+$", "a" * 60 + "b")
                case 3: raise UnjudgedError("Said: a secret", "why")
                case 4: return excluded("Said: a secret")
            return True
    """)
    use(workdir, name, 6)
    assert workdir.cli("gate", "--json").json["decisions"][0]["cases"]["missing"] == 4
    assert outcomes(workdir) == [
        *("evaluator_exception", "evaluator_process_died", "evaluator_timeout"),
        *("evaluator_exception", "not_applicable", True),
    ]


def test_a_check_that_waits_holds_up_no_other_case(workdir, site):
    name = site.plugin("""
        def check(self, case):
            if case.input["q"] == 1:
                open("second-judged", "w").close()
            while not os.path.exists("second-judged"):
                time.sleep(0.01)
            return True
    """)
    use(workdir, name, 2)
    workdir.cli("run")
    assert outcomes(workdir) == [True, True]


@pytest.mark.parametrize(
    ("bounds", "result", "message"),
    [
        (None, "0", "returned int; it must return True or False"),
        (None, "None", "returned NoneType; it must return True or False, a number, or excluded"),
        (None, "Result(0, 'why')", "returned a Result whose `passed` is int"),
        ((0, 1), "True", "returned bool; it must return a number"),
        ((0, 1), "1.5", "returned 1.5, outside its bounds [0, 1]"),
    ],
)
def test_a_result_that_breaks_the_declaration_exits_2(workdir, site, bounds, result, message):
    check = f"def check(self, case):\n    from oloproof import Result\n    return {result}"
    body = f"@property\ndef bounds(self): return {bounds}\n{check}"
    use(workdir, site.plugin(body), 1)
    done = workdir.cli("run")
    assert (done.code, message in done.err) == (2, True), done.err


def test_a_plugin_gives_a_reason_and_no_code_of_its_own(workdir, site):
    name = site.plugin("""
        def check(self, case):
            from oloproof.evaluators import Result
            from oloproof_runner.records import Judgment
            if case.input["q"]:
                return Judgment(passed=False, near_miss="the output")
            return Result(False, reason="too long")
    """)
    use(workdir, name, 2)
    workdir.cli("run")
    found = [j for one in workdir.store.run("latest").results() for j in one.judgments.values()]
    assert [(j.passed, j.explanation, j.near_miss) for j in found] == [
        (False, "too long", None),
        (False, None, None),
    ]


def test_a_plugin_cannot_replace_a_built_in_type_and_is_not_even_imported(workdir, site):
    site.install("usurper", {"exact_match": "usurper:Plugin"}, {"usurper.py": "raise SystemExit"})
    workdir.project(rows(2, wrong=1))
    workdir.cli("run")
    assert outcomes(workdir) == [False, True]


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("raises", "import absent_library", "failed to load: ModuleNotFoundError: No module named"),
        ("exits", "raise SystemExit(1)", "failed to load: SystemExit: 1"),
        ("plain", "class Plugin: pass", "names plain:Plugin, which is not a subclass of Evaluator"),
        (
            "borrows",
            "from oloproof.evaluators import ExactMatch as Plugin",
            'must declare `type: Literal["borrows"] = "borrows"`',
        ),
        (
            "idle",
            "from oloproof.evaluators import *\nclass Plugin(Evaluator): type: str = 'idle'",
            "defines no `check` method",
        ),
    ],
)
def test_an_unusable_plugin_exits_2(workdir, site, name, source, message):
    site.install("acme", {name: f"{name}:Plugin"}, {f"{name}.py": source})
    use(workdir, name)
    done = workdir.cli("run")
    assert done.code == 2
    assert f"evaluators[0].type: the plugin {name!r} of acme 1.0 {message}" in done.err


def test_two_plugins_with_one_name_exit_2(workdir, site):
    name = site.plugin(ECHO)
    site.install("other", {name: f"{name}:Plugin"})
    use(workdir, name)
    done = workdir.cli("run")
    assert done.code == 2
    assert f"several plugins define the type {name!r}: other and {name}" in done.err


def test_a_misspelt_plugin_or_option_gets_a_suggestion(workdir, site):
    name = site.plugin(f"limit: int = 1\n{ECHO}")
    use(workdir, f"{name}x")
    assert f"Did you mean {name!r}?" in workdir.cli("run").err
    use(workdir, name, limt=2)
    assert "Did you mean 'limit'?" in workdir.cli("run").err


def test_a_process_refuses_a_plugin_that_changed_after_it_was_loaded(workdir, site):
    use(workdir, name := site.plugin(ECHO), 1)
    workdir.cli("run")
    source = site.path / f"{name}.py"
    source.write_text(source.read_text().replace("==", "!="))
    done = workdir.cli("run")
    assert (done.code, "has changed since this process loaded it" in done.err) == (2, True)


def test_the_sdk_takes_an_installed_class_and_no_other_subclass(site, tmp_path):
    class Lenient(ExactMatch):
        def check(self, case):
            return True

    def run(evaluator):
        arguments = {"dataset": rows(3), "evaluators": [evaluator], "store": tmp_path / "store"}
        return evaluate(system=lambda given: {"answer": given["q"]}, **arguments)

    installed = importlib.import_module(site.plugin(NO_MODEL + ECHO)).Plugin
    assert run(installed(criterion="right")).metrics[0].estimate == 1
    with pytest.raises(ConfigError, match="Lenient is neither built in nor an installed plugin"):
        run(Lenient(criterion="right"))


def test_a_runner_service_loads_only_what_its_operator_installed(workdir, example, tmp_path):
    client = example.environ | {"OLOPROOF_SERVICE_TOKEN": TOKEN}
    # The project is allowed, and holds the distribution too.
    Site(workdir.path).install_documented()

    def gate(**variables):
        options = "--data", tmp_path / "runner", "--allow-project", workdir.path
        with serving("runner", *options, **variables) as runner:
            return workdir.process("gate", "--runner-url", runner.url, env=client)

    refused = gate()
    assert (refused.code, "unknown type 'word_limit'" in refused.err) == (2, True), refused.err
    assert gate(PYTHONPATH=str(example.path)).code == 0


def test_a_workspace_goes_by_its_own_copy_of_a_plugin(workdir, example, tmp_path):
    assert workdir.process("gate", env=example.environ).code == 0
    assert workdir.store.run("latest").run.evaluators[0].trust == "DETERMINISTIC"

    def reasons_when_pinned(folder, **variables):
        with serving_workspace(tmp_path / folder, **variables) as workspace:
            workspace.log_in()
            workspace.set_policy("demo", workdir.path / "release.yaml")
            for command in (["push"], ["workspace", "project", "pin", "latest"]):
                done = workdir.process(*command, env=example.environ)
                assert done.code == 0, done.err
            decided = workdir.process(
                "workspace", "decision", "latest", "--json", env=example.environ
            )
            return decided.json["decisions"][0]["reasons"]

    assert reasons_when_pinned("lacking") == ["evaluator_not_validated"]
    installed = reasons_when_pinned("installed", PYTHONPATH=str(example.path))
    assert installed == ["lower_bound_meets_minimum"]


def test_a_managed_job_refuses_a_plugin(site):
    config = {
        "project": "demo",
        "dataset": "cases.jsonl",
        "system": {"name": "app", "version": "1", "http": {"url": "http://127.0.0.1:1"}},
        "evaluators": [{"type": site.plugin(NO_MODEL + ECHO), "criterion": FLOOR["metric"]}],
        "egress": ["raw_inputs", "system_config"],
    }
    with pytest.raises(ConfigError, match=re.escape("a job runs no plugin (user_python)")):
        read_config(config)


def test_a_check_gets_its_options_as_they_were_validated(workdir, site):
    name = site.plugin("""
        calls_model: ClassVar[bool] = False
        percent: float
        _half: float = 0

        @__import__("pydantic").field_validator("percent")
        @classmethod
        def _as_share(cls, value):
            return value / 100

        @__import__("pydantic").model_validator(mode="after")
        def _derive(self):
            self._half = self.percent / 2
            return self

        def check(self, case):
            return (self.percent, self._half) == (0.9, 0.45)
    """)
    use(workdir, name, 1, percent=90)
    workdir.cli("run")
    assert outcomes(workdir) == [True]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("set[str]", ["a"], ".option is a set"),
        ("dict[str, list[pydantic.SecretStr]]", {"a": ["hunter2"]}, ".option is a secret"),
        ("str = pydantic.Field(exclude=True)", "a", ".option has exclude=True"),
        (
            "str\n_lock = pydantic.PrivateAttr(default_factory=__import__('threading').Lock)",
            "a",
            "cannot be sent to a child process",
        ),
    ],
)
def test_an_option_that_a_version_or_a_child_would_lose_exits_2(
    workdir, site, field, value, message
):
    field = field.replace("pydantic", "__import__('pydantic')")
    use(workdir, site.plugin(f"option: {field}\n{ECHO}"), option=value)
    done = workdir.cli("run")
    assert (done.code, message in done.err, "hunter2" in done.err) == (2, True, False), done.err


def test_a_check_that_forks_and_hangs_costs_one_case_and_leaves_no_process(
    workdir, site, monkeypatch
):
    monkeypatch.setenv("OLOPROOF_EVALUATOR_TIMEOUT_S", "2")
    name = site.plugin("""
        def check(self, case):
            import fcntl
            lock = open("lock", "w")
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.fork()
            time.sleep(300)
    """)
    use(workdir, name, 1)
    workdir.cli("run")
    assert outcomes(workdir) == ["evaluator_timeout"]
    # The fork shares the lock, so this returns only once it has ended.
    with (workdir.path / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)


def test_labelling_needs_the_plugin(workdir, example):
    assert workdir.process("run", env=example.environ).code == 0
    export = "labels", "export", "latest", "--criterion", "short", "--sample", 5, "--out", "a.csv"
    done = workdir.process(*export)
    assert (done.code, "the plugin 'word_limit', which is not installed" in done.err) == (2, True)
    assert workdir.process(*export, env=example.environ).code == 0


def test_a_plugin_gives_the_labellers_instructions(workdir, site):
    declares = "@classmethod\ndef labeller_instructions(cls, options): return options['rule']\n"
    use(workdir, site.plugin(f"rule: str\n{declares}{ECHO}"), rule="Be exact.")
    workdir.cli("run")
    assert instructions(workdir.store.run("latest").run.evaluators[0]) == "Be exact."
