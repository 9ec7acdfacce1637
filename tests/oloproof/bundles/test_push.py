import json
import shutil

import pytest

from oloproof.bundles.push import check_target
from oloproof_runner.errors import ConfigError
from support.bundles import all_text, editing, elsewhere, pushed, read_rows
from support.server import Server, refusing_port, reply
from support.workdir import FLOOR, NO_WORSE, rows

WORSE_APP = "def answer(case):\n    return {'answer': case['q'] if case['q'] % 2 else -5}\n"


def pull_request(workdir, **project):
    other = elsewhere(workdir).project(rows(60), **project)
    other.policy(NO_WORSE)
    return other


def test_a_redacted_bundle_is_as_good_a_baseline_as_the_run(workdir, gated):
    bundle = pushed(workdir)
    workdir.write("app.py", WORSE_APP)
    workdir.policy(NO_WORSE)
    local = workdir.cli("gate", "--baseline", "latest", "--json")

    remote = pull_request(workdir, app=WORSE_APP).cli("gate", "--baseline", bundle, "--json")

    row = read_rows(bundle)[0]
    assert (row["scenario"]["withheld"], row["execution"]["withheld"]) == (
        ["raw_inputs"],
        ["raw_outputs"],
    )
    assert remote.code == local.code == 1
    assert remote.json["baseline_run_id"] == local.json["baseline_run_id"]
    assert remote.json["decisions"][0]["interval"] == local.json["decisions"][0]["interval"]


def test_the_newest_whole_bundle_of_a_complete_run_wins(workdir, gated):
    for _ in range(2):
        workdir.cli("run")
    with Server(lambda _: reply(400)) as server:
        http = {"url": server.url, "abort_after_errors": 1}
        workdir.config(system={"name": "app", "version": "1", "http": http})
        assert workdir.cli("run").code == 5
    workdir.config()
    partial, cut_off, wanted, _ = (pushed(workdir, f"latest~{n}") for n in range(4))
    (cut_off / "manifest.json").unlink()
    other = pull_request(workdir)

    done = other.cli("gate", "--baseline", wanted.parent, "--json")

    assert (done.code, done.json["baseline_run_id"]) == (0, wanted.name[:30])
    assert "no bundle here" in other.cli("gate", "--baseline", cut_off).err
    assert other.cli("gate", "--baseline", partial).code == 5
    assert other.cli("verify", partial, "--json").json["gate"]["exit_code"] == 5


def test_a_push_that_fails_midway_leaves_no_bundle_and_keeps_the_run(workdir, gated):
    bundle = pushed(workdir)
    shutil.rmtree(bundle)
    (bundle / "run.json").mkdir(parents=True)

    done = workdir.cli("push", "latest", "--to", "published")

    assert done.code == 5
    assert "To try again, run: oloproof push" in done.err
    assert (bundle / "cases.jsonl").exists()
    assert "no bundle here" in workdir.cli("verify", "published").err
    (bundle / "run.json").rmdir()
    assert pushed(workdir) == bundle
    assert workdir.cli("verify", "published").code == 0


def test_a_fetched_run_is_not_latest_is_never_reused_and_stays_marked(workdir, gated):
    bundle = pushed(workdir)
    other = pull_request(workdir)
    other.policy(FLOOR, NO_WORSE)
    assert other.cli("gate", "--baseline", bundle, "--reuse", "--json").json["calls"]["reused"] == 0
    own = other.store.run("latest").run.id
    workdir.cli("run")
    newer = pushed(workdir)

    assert other.cli("gate", "latest", "--baseline", newer).code == 0

    assert other.store.run("latest").run.id == own
    other.cli("export", newer.name[:30], "--output", "again")
    withheld = json.loads((other.path / "again" / "run.json").read_text())["withheld"]
    assert withheld == ["raw_inputs", "raw_outputs", "system_config"]


def test_fetching_a_run_that_is_here_leaves_it_whole(workdir, gated):
    bundle = pushed(workdir)

    assert workdir.cli("gate", "--baseline", bundle).code == 0

    assert next(workdir.store.run("latest~1").results()).output == {"answer": 0}


def test_content_needs_the_egress_of_its_own_run_and_of_today(workdir):
    cases = [{"id": "c", "input": {"q": "private words"}, "expected": {"answer": "x"}}]
    workdir.project(cases).cli("run")
    workdir.config(egress=["raw_outputs"])
    assert "private words" not in all_text(pushed(workdir))

    workdir.cli("gate", "--baseline", "latest")
    bundle = pushed(workdir)
    assert "private words" in (bundle / "cases.jsonl").read_text()
    assert "private words" not in (bundle / "baseline-cases.jsonl").read_text()

    workdir.config()
    assert "private words" not in all_text(pushed(workdir))
    files = ["--summary-file", "out/a.md", "--junit", "out/a.xml"]
    workdir.policy(FLOOR | {"min": 0.99})
    assert workdir.cli("gate", "latest", "--push", "out", *files).code == 1
    assert "private words" not in all_text(workdir.path / "out")
    workdir.write("oloproof.yaml", "egress: [raw_outputs")
    assert "private words" not in all_text(pushed(workdir))


@pytest.mark.parametrize(
    "command",
    [
        ["push", "latest", "--to", "out"],
        ["report", "latest", "--summary-file", "out/a.md"],
        ["gate", "latest", "--push", "out"],
    ],
)
def test_a_mistyped_config_does_not_stand_for_one_that_lists_everything(gated, command):
    done = gated.cli(*command, "--config", "olopoof.yaml")
    assert (done.code, (gated.path / "out").exists()) == (2, False)
    assert "olopoof.yaml" in done.err


def test_a_bundle_that_was_resealed_under_its_pushed_name_is_no_baseline(gated):
    bundle = pushed(gated)
    with editing(bundle, "cases.jsonl") as cases:
        cases[0]["judgments"]["right"]["passed"] = False
    for address in (bundle, bundle.parent):
        done = gated.cli("gate", "--baseline", address)
        assert (done.code, "its manifest has changed" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_SESSION_TOKEN", "canary\n"),
        ("AWS_ACCESS_KEY_ID", "canary\nmore"),
        ("AWS_ENDPOINT_URL", "http://me:canary@127.0.0.1:{port}"),
        ("AWS_ENDPOINT_URL", "me:canary@127.0.0.1:{port}"),
    ],
)
def test_a_credential_that_boto3_quotes_is_not_repeated(gated, monkeypatch, name, value):
    with refusing_port() as port:
        usual = {"ACCESS_KEY_ID": "k", "SECRET_ACCESS_KEY": "s", "MAX_ATTEMPTS": "1"}
        for key, given in (usual | {"ENDPOINT_URL": f"http://127.0.0.1:{port}"}).items():
            monkeypatch.setenv(f"AWS_{key}", given)
        monkeypatch.setenv(name, value.format(port=port))
        sent = gated.cli("push", "latest", "--to", "s3://runs/main")
        fetched = gated.cli("verify", "s3://runs/main", "--json")
    assert (sent.code, fetched.code in (2, 5)) == (5, True)
    assert "canary" not in sent.err + fetched.out + fetched.err


@pytest.mark.parametrize("target", ["s3://key:can/ary@bucket", "https://127.0.0.1/a?key=can/ary"])
def test_a_key_in_a_target_is_not_repeated(target):
    with pytest.raises(ConfigError, match=r"\*\*\*") as refused:
        check_target(target)
    assert "ary" not in str(refused.value)


def test_a_target_may_start_at_home(gated, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert gated.cli("push", "latest", "--to=~/runs").code == 0
    assert gated.cli("verify", tmp_path / "home/runs").code == 0


def test_a_malformed_address_of_a_baseline_is_not_taken_for_a_run(gated):
    done = gated.cli("gate", "--baseline", "s3:bucket")
    assert (done.code, "Use s3://bucket/prefix" in done.err) == (2, True)


def test_push_needs_a_target(workdir):
    done = workdir.cli("push", "latest")
    assert (done.code, "--to s3://" in done.err) == (2, True)


@pytest.mark.parametrize(
    "target",
    [
        *("", " ", "s3://", "s3:/bucket/a", "S3://bucket", "s3://b", "s3:///a", " s3://bucket"),
        *("s3://bucket/a/../b", "s3://bucket//a", "s3://key:secret@bucket", "s3://bucket/a?b=1"),
        *("s3://bucket/a ", "s3://bucket/" + "a" * 1000, "gs://bucket/a", "http://127.0.0.1:9/a"),
        *("a\0b", "a\nb", "file", "file/inside", "bundle", "a" * 5000),
    ],
)
def test_a_malformed_target_is_refused(workdir, monkeypatch, target):
    workdir.write("file", "")
    workdir.write("bundle/manifest.json", "{}")
    monkeypatch.chdir(workdir.path)
    with pytest.raises(ConfigError):
        check_target(target)


@pytest.mark.parametrize("target", ["s3://bucket", "s3://a.b-c/é f/main/", "new/folder", "."])
def test_a_sound_target_is_accepted_and_not_touched(workdir, monkeypatch, target):
    monkeypatch.chdir(workdir.path)
    check_target(target)
    assert not any(workdir.path.iterdir())


@pytest.mark.parametrize(("wrong", "code"), [(0, 5), (30, 1), (6, 3)])
def test_a_failed_push_turns_only_a_pass_into_5(workdir, monkeypatch, wrong, code):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_MAX_ATTEMPTS"):
        monkeypatch.setenv(name, "1")
    with refusing_port() as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        done = workdir.project(rows(30, wrong)).cli("gate", "--push", "s3://bucket/main")
        fetched = workdir.cli("gate", "--baseline", "s3://bucket/main")

    assert done.code == code
    assert "cannot push to s3://bucket/main" in done.err
    assert fetched.code == 5
    assert workdir.cli("verify", pushed(workdir)).code == 0
