import sqlite3
from contextlib import closing

from support import judges
from support.jobs import MAY_LEAVE, bytes_under, echo, set_credential, submit
from support.server import reply
from support.workdir import RIGHT, rows

KEY = "canary-credential-77"


def with_header(site, name="APP_KEY", **config):
    system = site.system(headers={"Authorization": f"Bearer ${{{name}}}"})
    return site.project(rows(4), system=system, **config)


def refusal(workdir):
    done = workdir.cli("run", "--cloud")
    assert done.code == 2
    return done.err


def listed(workdir):
    found = workdir.cli("credentials", "list", "--json").json["credentials"]
    return {one["name"]: one["origins"] for one in found}


def test_a_credential_reaches_its_origin_and_nothing_else(site):
    def repeat(call):
        heard = call.headers["Authorization"]
        return echo(call) | {"heard": heard} if call.json["q"] else reply(400, heard)

    site.app.answer = repeat
    workdir = with_header(site, egress=[*MAY_LEAVE, "raw_outputs", "error_detail"])
    said = [set_credential(workdir, "APP_KEY", f"\ufeff{KEY}\r\n")]
    said += [workdir.cli("job", submit(workdir), "--follow"), workdir.cli("credentials", "list")]
    assert {call.headers["Authorization"] for call in site.app.calls} == {f"Bearer {KEY}"}
    assert listed(workdir) == {"APP_KEY": [site.app.url]}
    assert not any(KEY in done.out + done.err for done in said)
    kept = bytes_under(site.data)
    assert b"Bearer [secret]" in kept
    assert KEY.encode() not in kept
    assert site.key_file.read_bytes().strip() not in kept
    assert site.key_file.stat().st_mode & 0o777 == 0o600


def test_default_bindings(site, monkeypatch):
    workdir = site.workdir
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OTHER"):
        assert set_credential(workdir, name, KEY).code == 0
    monkeypatch.setenv("GIVEN", KEY)
    assert workdir.cli("credentials", "set", "GIVEN", "--origin", f"{site.app.url}/").code == 0
    assert listed(workdir) == {
        "ANTHROPIC_API_KEY": ["https://api.anthropic.com"],
        "GIVEN": [site.app.url],
        "OPENAI_API_KEY": ["https://api.openai.com"],
        "OTHER": [],
    }
    assert "credential_not_bound" in refusal(with_header(site, "OTHER"))
    assert "credential_not_bound" in refusal(with_header(site, "OPENAI_API_KEY"))
    assert workdir.cli("credentials", "remove", "GIVEN").code == 0
    assert "credential_not_set" in refusal(with_header(site, "GIVEN"))


def test_a_default_key_variable_is_held_to_its_binding_too(site):
    site.judge.answer = judges.Provider()
    evaluators = [RIGHT, judges.rubric_judge(site.judge.url)]
    workdir = site.project(rows(2), evaluators=evaluators)
    set_credential(workdir, "OPENAI_API_KEY", KEY, "--origin", site.app.url)
    workdir.cli("job", submit(workdir), "--follow")
    assert [call.headers.get("Authorization") for call in site.judge.calls] == [None, None]
    # Released for the system, it would reach this judge as well.
    with_header(site, "OPENAI_API_KEY", evaluators=evaluators)
    assert f"may not be sent to {site.judge.url}" in refusal(workdir)


def test_a_credential_for_other_projects_is_not_there(site):
    workdir = with_header(site)
    set_credential(workdir, "APP_KEY", KEY, "--project", "another")
    assert "credential_not_set" in refusal(workdir)


def test_neither_an_edited_binding_nor_another_key_opens_it(site):
    workdir = with_header(site)
    set_credential(workdir, "APP_KEY", KEY, "--origin", site.judge.url)
    with closing(sqlite3.connect(site.data / "workspace.sqlite")) as db, db:
        rebind = "UPDATE credentials SET record = replace(record, ?, ?)"
        db.execute(rebind, [site.judge.url, site.app.url])
    assert "credential_unreadable" in refusal(workdir)
    set_credential(workdir, "APP_KEY", KEY)
    site.key_file.write_text("ab" * 32)
    assert "credential_unreadable" in refusal(workdir)


def test_bad_input_is_refused_and_not_repeated(site):
    workdir = site.workdir
    for done in (
        set_credential(workdir, KEY, "a-value"),
        set_credential(workdir, "NAME", ""),
        set_credential(workdir, "NAME", f"{KEY}\nsecond line"),
        set_credential(workdir, "NAME", KEY, "--origin", f"{site.app.url}/v1"),
    ):
        assert (done.code, KEY in done.out + done.err) == (2, False)
    assert listed(workdir) == {}
