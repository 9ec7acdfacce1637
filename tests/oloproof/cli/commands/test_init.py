import shutil

from oloproof import scaffold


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


def test_init_can_point_at_the_users_function_and_only_warn(workdir):
    workdir.write("bot.py", "def reply(case):\n    return {'label': 'none'}\n")
    assert workdir.cli("init", "--system", "bot.py").code == 2
    assert workdir.cli("init", "--system", "bot:reply", "--advisory").code == 0
    done = workdir.cli("gate", "--json")
    assert (done.code, done.json["release_action"]) == (0, "WARN")
