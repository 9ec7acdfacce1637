"""Which changes to files may reach a fallback through the job's variables or libraries."""

import pytest

from oloproof.gate.changed_environment import changed_dependencies, changed_setter
from oloproof_runner.guest.variables import ALL
from support.git import Repository
from support.workdir import Workdir

GATE, DEPLOY = ".github/workflows/gate.yml", ".github/workflows/deploy.yml"
FILES = {
    GATE: """\
        env:
          MODE: ${{ matrix.mode }}
          API_KEY: ${{ secrets.ONE }}
          OTHER: 1
        mode: [slow]
        steps:
          - uses: actions/checkout@v4
          - run: source ci/slow.sh
        """,
    DEPLOY: "env:\n  MODE: slow\n",
    "ci/slow.sh": "export LEVEL=1\nexport SIZE=$(cat size.txt)\n",
    "release.sh": "TAG=1\n",
    "size.txt": "1",
    "app.py": "MODE = 1",
    "oloproof.yaml": "model: ${MODE}\nversion: 1\n",
    "requirements.txt": "lib==1",
    "other/uv.lock": "1",
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    work = Workdir(tmp_path_factory.mktemp("repository"))
    for name, text in FILES.items():
        work.write(name, text)
    return work, Repository.init(work.path).commit()


@pytest.fixture
def edit(base, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKFLOW_REF", f"owner/name/{GATE}@refs/pull/1/merge")
    work, commit = base

    def apply(name, old, new):
        assert old in FILES[name]
        work.write(name, FILES[name].replace(old, new))
        return work.path, commit

    yield apply
    for name, text in FILES.items():
        work.write(name, text)


@pytest.mark.parametrize(
    ("read", "file", "old", "new", "counts"),
    [
        ("MODE", GATE, "MODE:", "UNUSED:", True),
        ("MODE", GATE, "[slow]", "[fast]", True),
        ("LEVEL", "ci/slow.sh", "LEVEL=1", "LEVEL=2", True),
        ("LEVEL", GATE, "ci/slow.sh", "ci/fast.sh", True),
        ("SIZE", "size.txt", "1", "2", True),
        (ALL, GATE, "OTHER: 1", "", True),
        (ALL, "ci/slow.sh", "LEVEL=1", "LEVEL=2", True),
        (ALL, "release.sh", "1", "2", False),
        (ALL, GATE, "secrets.ONE", "secrets.TWO", False),
        ("MODE", GATE, "OTHER: 1", "OTHER: 2", False),
        ("MODE", GATE, "@v4", "@v5", False),
        ("MODE", DEPLOY, "slow", "fast", False),
        ("MODE", "app.py", "1", "2", False),
        ("MODE", "oloproof.yaml", "1", "2", False),
    ],
)
def test_only_an_edit_that_may_set_the_variable_counts(edit, read, file, old, new, counts):
    assert changed_setter(*edit(file, old, new), {read}) == (file if counts else None)


def test_only_the_libraries_of_the_project_and_above_it_count(edit):
    root, commit = edit("other/uv.lock", "1", "2")
    assert changed_dependencies(root, commit, root / "evals") is None
    edit("requirements.txt", "1", "2")
    assert changed_dependencies(root, commit, root / "evals") == "requirements.txt"
