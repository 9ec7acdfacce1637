import io
import stat

import pytest

from oloproof.workspace.client import Login, login_path, save_login, saved_login
from support.server import Server, reply
from support.workdir import rows
from support.workspace import ADMIN_TOKEN


@pytest.fixture
def log_in(workdir, monkeypatch):
    def run(url, typed):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return workdir.cli("login", "--url", url, "--token-stdin")

    return run


def test_the_admin_token_alone_is_enough_to_push(team, workspace, log_in):
    login_path().unlink()
    team.run()
    assert "not logged in" in team.workdir.cli("doctor").out
    assert team.workdir.cli("push").code == 2

    done = log_in(workspace.url + "/", f"\ufeff{ADMIN_TOKEN}\r\n")
    doctor = team.workdir.cli("doctor").out
    assert done.code == 0
    assert stat.S_IMODE(login_path().stat().st_mode) == 0o600
    assert workspace.url in doctor
    assert ADMIN_TOKEN not in done.out + done.err + doctor

    done = team.workdir.cli("push", "latest")
    assert done.code == 0
    assert f"project {team.name}: " in done.out
    assert "workspace_cannot_decide" in done.out
    assert team.push()["exit_code"] == 3


@pytest.mark.parametrize("typed", ["canary-wrong\n", "", "canary-a\ncanary-b\n", "canary-é"])
def test_a_wrong_token_exits_2_and_keeps_the_saved_login(workdir, workspace, log_in, typed):
    workspace.log_in()
    done = log_in(workspace.url, typed)
    assert done.code == 2
    assert "canary" not in done.out + done.err
    assert saved_login().token == ADMIN_TOKEN


def test_a_closed_standard_input_exits_2(team, workspace, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert team.workdir.cli("login", "--url", workspace.url, "--token-stdin").code == 2
    assert team.workdir.cli("credentials", "set", "APP_KEY", "--stdin").code == 2


def test_a_workers_token_for_one_project_could_take_no_batch_and_is_not_issued(team):
    done = team.workdir.cli("workspace", "token", "issue", "w", "--role=worker", "--project=demo")
    assert (done.code, done.out, "--all-projects" in done.err) == (2, "", True)


@pytest.mark.component
def test_a_wrong_address_is_named_as_each_command_takes_it(workdir, log_in, monkeypatch):
    monkeypatch.setenv("OLOPROOF_WORKER_TOKEN", "olo_any")
    workdir.project(rows(3)).cli("run")
    with Server(lambda call: reply(404)) as other:
        monkeypatch.setenv("OLOPROOF_TEMPORAL_ADDRESS", other.url.removeprefix("http://"))
        save_login(Login(url=other.url, token="olo_any"))
        said = {
            "--url": log_in(other.url, "olo_any"),
            "--workspace-url": workdir.cli("serve", "worker", "--workspace-url", other.url),
            "the saved login": workdir.cli("push"),
        }
    for place, done in said.items():
        assert (done.code, f"{place}: no workspace is running at this URL" in done.err) == (2, True)


def test_a_damaged_login_file_is_named(workdir, workspace):
    workspace.log_in()
    login_path().write_text('{"token": "canary"')
    done = workdir.cli("workspace", "project", "list")
    assert done.code == 2
    assert str(login_path()) in done.err
    assert "canary" not in done.err


def test_a_relative_config_home_is_not_followed(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", "here")
    assert login_path() == tmp_path / ".config/oloproof/login.json"


def test_the_workspace_does_not_start_without_its_token(workdir):
    done = workdir.cli("serve", "workspace", "--port", "0", "--data", "data")
    assert done.code == 2
    assert "OLOPROOF_WORKSPACE_ADMIN_TOKEN" in done.err
    assert not (workdir.path / "data").exists()


def test_quotas_change_one_limit_at_a_time(team):
    team.admin("quota", "--max-cases", "10", "--max-spend-usd", "2.5")
    done = team.admin("quota", "--max-cases", "none", "--max-concurrent-jobs", "1", "--json")
    assert done.json["quota"] == {"max_cases": None, "max_concurrent_jobs": 1, "max_spend_usd": 2.5}
    assert team.workdir.cli("workspace", "quota", "--max-spend-usd", "nan").code == 2
    assert "max_spend_usd 2.5" in team.admin("project", "show").out
    assert team.name in team.admin("project", "list").out
