"""Finding the merge base, and the project's files in it."""

import shutil
from contextlib import ExitStack, chdir
from pathlib import Path

import pytest

from oloproof.gate.base_project import load_base
from oloproof.gate.context import ProjectContext
from oloproof.gate.merge_base import merge_base
from oloproof.gate.policy_choice import choose_policy
from oloproof.gate.terms_diff import TERM_KEYS
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.errors import ConfigError
from support.git import Repository
from support.plugins import Site
from support.workdir import FLOOR, RIGHT, Workdir, rows

LAX = {**FLOOR, "min": 0.1}
RELAXED = ["rule floor: min went from 0.8 to 0.1"]


@pytest.fixture
def repository(tmp_path):
    return Repository.init(tmp_path / "repository")


@pytest.fixture
def work(repository):
    return Workdir(repository.path / "evals").project(rows(3))


def start(repository):
    repository.commit()
    repository.branch("change")


def base_of(repository, work, config="oloproof.yaml", policy=None):
    repository.commit()
    with chdir(work.path), ExitStack() as stack:
        context = ProjectContext(Path(config))
        choice = choose_policy(context, policy and Path(policy), None, False, "main")
        return load_base(context, choice, stack.enter_context(context.project(choice.path)), stack)


def moved(work, name="elsewhere"):
    return Workdir(shutil.move(work.path, work.path.parent / name))


@pytest.mark.parametrize("depth", [1, 2])
def test_the_base_of_a_pull_requests_merge_commit_is_its_first_parent(repository, tmp_path, depth):
    first = repository.commit("first")
    repository.branch("change")
    head = repository.commit("change")
    repository.switch("main")
    tip = repository.commit("tip")
    merge = repository.merge("change", detach=True)
    repository.git("update-ref", "refs/pull/1/merge", merge)
    assert merge_base(repository.shallow_clone(tmp_path / "a", merge, depth).path, "main") == tip
    repository.switch("main")
    repository.commit("main moves on")
    assert merge_base(repository.shallow_clone(tmp_path / "b", merge, depth).path, "main") == tip
    assert merge_base(repository.shallow_clone(tmp_path / "c", head, depth).path, "main") == first


def test_a_ref_with_no_common_history_is_refused(repository):
    repository.commit("first")
    repository.git("checkout", "--quiet", "--orphan", "other")
    repository.commit("unrelated")
    with pytest.raises(ConfigError, match="main and HEAD have no commit in common"):
        merge_base(repository.path, "main")


@pytest.mark.parametrize("move", [False, True])
@pytest.mark.parametrize("name", ["demo", "renamed"])
def test_no_move_or_rename_escapes_the_bases_terms(repository, work, move, name):
    Workdir(repository.path / "another").project(rows(3), project="another")
    start(repository)
    work = moved(work) if move else work
    for old in ("oloproof.yaml", "release.yaml"):
        (work.path / old).unlink()
    work.config("suite.yaml", project=name)
    work.policy(LAX, name="lax.yaml")
    work.write("cases.jsonl", rows(3)[1:])
    base = base_of(repository, work, "suite.yaml", "lax.yaml")
    assert (base.config_name, base.project.config.project) == ("evals/oloproof.yaml", "demo")
    assert (base.changes.relaxations, base.changes.removed_cases.first_ids) == (RELAXED, ["c0"])


def test_a_new_project_has_no_base_even_if_an_unrelated_one_is_deleted(repository, work):
    start(repository)
    new = Workdir(repository.path / "new").project(rows(3), project="new")
    assert base_of(repository, new) is None
    shutil.rmtree(work.path)
    new.write("cases.jsonl", rows(9)[3:])
    new.config(project="new", system={"name": "other", "callable": "app:other"})
    assert base_of(repository, new) is None


def test_links_are_followed_as_the_base_has_them(repository, work):
    work.write("hard/cases.jsonl", rows(3))
    work.write("easy/cases.jsonl", rows(1))
    (work.path / "data").symlink_to("hard")
    work.config(dataset="data/cases.jsonl")
    start(repository)
    (work.path / "data").unlink()
    (work.path / "data").symlink_to("easy")
    assert base_of(repository, work).changes.removed_cases.first_ids == ["c1", "c2"]


def test_cases_in_a_submodule_are_those_of_the_commit_that_the_base_pins(
    repository, work, tmp_path
):
    data = Repository.init(tmp_path / "data")
    Workdir(data.path).write("cases.jsonl", rows(3))
    data.commit()
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", data.path, "evals/data")
    work.config(dataset="data/cases.jsonl")
    start(repository)
    work.write("data/cases.jsonl", rows(2))
    Repository(work.path / "data").commit()
    assert base_of(repository, work).changes.removed_cases.first_ids == ["c2"]


def test_schemas_settings_and_rows_without_ids_are_compared(repository, work):
    shape = {"type": "json_schema", "criterion": "shape", "schema": "../shape.json"}
    work.write("../shape.json", '{"required": ["answer"]}')
    work.write("cases.jsonl", [{"input": {"q": n}, "expected": {"answer": n}} for n in (1, 2)])
    work.config(evaluators=[RIGHT, shape], replicates=2, egress=["raw_inputs", "raw_outputs"])
    start(repository)
    work.write("../shape.json", "{}")
    work.write("cases.jsonl", [{"input": {"q": n}, "expected": {"answer": 1}} for n in (1, 2)])
    work.config(evaluators=[RIGHT, shape], egress=["raw_outputs", "artifacts"])
    base = base_of(repository, work)
    changes = base.changes
    assert (changes.evaluators, changes.settings) == (["shape"], ["replicates"])
    assert (changes.edited_cases.count, changes.removed_cases.count) == (1, 0)
    assert base.project.config.egress_to.anywhere == {"raw_outputs"}


def test_a_change_cannot_lower_or_add_a_price_that_a_cost_metric_reads(repository, work):
    def price(model, usd):
        return {"model": model, "input_per_mtok": usd, "output_per_mtok": usd}

    metrics = [{"id": "cost", "type": "cost"}]
    work.config(metrics=metrics, pricing=[price("a", 5)])
    start(repository)
    for other in (price("b", 2), price("a", 0)):
        work.config(metrics=metrics, pricing=[price("a", 5), other])
        base = base_of(repository, work)
        assert base.changes.settings == ["pricing"]
        assert base.project.config.metered_prices == {"a": (5, 5)}


def test_every_key_of_the_config_is_known_to_be_a_term_or_not():
    others = {"version", "project", "system", "concurrency", "budget", "egress"}
    assert set(SuiteConfig.model_fields) - others == {*TERM_KEYS, "export_key", "env_file"}


def test_the_order_of_an_inputs_keys_counts_and_that_of_the_rows_does_not(repository, work):
    hard, easy = ({"input": {"q": n, "tone": "dry"}, "expected": {"answer": n}} for n in (1, 2))
    work.write("cases.jsonl", [hard, easy])
    start(repository)
    work.write("cases.jsonl", [easy, hard])
    assert not base_of(repository, work).changes.changes_measurement
    work.write("cases.jsonl", [hard, easy | {"input": {"tone": "dry", "q": 2}}])
    assert base_of(repository, work).changes.edited_cases.count == 1


def test_an_edited_file_with_an_absolute_path_needs_a_review(repository, work):
    work.config(dataset=str(work.path / "cases.jsonl"))
    start(repository)
    assert base_of(repository, work).error is None
    work.write("cases.jsonl", rows(2))
    assert "the change edits evals/cases.jsonl" in str(base_of(repository, work).error)


def test_an_edit_to_what_a_plugin_imports_needs_a_review(repository, work, monkeypatch):
    site = Site.on_path(repository.path / "plugins", monkeypatch)
    work.write("../.gitignore", "__pycache__")
    work.write("../plugins/plugin_limits.py", "LIMIT = 1")
    body = """
        calls_model: ClassVar[bool] = False
        def check(self, case):
            return True
        __import__("plugin_limits")
    """
    work.config(evaluators=[{"type": site.plugin(body), "criterion": "right"}])
    start(repository)
    assert base_of(repository, work).error is None
    work.write("../plugins/plugin_limits.py", "LIMIT = 2")
    assert "the change edits plugins/plugin_limits.py" in str(base_of(repository, work).error)


def test_a_new_policy_cannot_name_its_own_approvers(repository, work):
    (work.path / "release.yaml").unlink()
    start(repository)
    work.policy(signoff={"approvers": ["friend"]})
    assert base_of(repository, work).signoff.approvers is None
