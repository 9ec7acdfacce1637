"""What a validation file gives away, and what those of format 1 still do."""

import json
import os
import re
import stat
import tarfile
from dataclasses import replace

import pytest
import yaml

from support.paths import ROOT
from support.workdir import Workdir, rows

FILE = "good.json"
RELEASED = ROOT / "tests" / "released" / "format-1.tar.xz"


def pairs_in(path):
    return json.loads(path.read_text())["pairs"]


def test_a_file_holds_no_digest_of_an_output_or_a_row(team):
    """So two stores that hold the same rows and outputs write nothing in common but aliases."""
    written = []
    for name in ("one.json", "two.json"):
        team.cli("run")
        team.label(40)
        assert team.validate("--out", name).code == 0
        written.append(pairs_in(team.workdir.path / name))
        team.empty_store()
    one, two = ({word for pair in pairs for word in pair.values()} for pairs in written)
    shared = {word for word in one & two if isinstance(word, str)} - {"m-1"}
    assert [word for word in shared if not re.fullmatch(r"[0-9a-f]{12}\.[0-3]", word)] == []


def test_a_wrong_guess_at_an_input_often_has_the_right_alias(team):
    aliases = []
    for shift in (0, 100):
        team.workdir.write(
            "cases.jsonl", [row | {"input": {"q": n + shift}} for n, row in enumerate(rows(40))]
        )
        team.cli("run")
        team.label(40)
        team.validate("--out", f"{shift}.json")
        aliases.append({pair["alias"] for pair in pairs_in(team.workdir.path / f"{shift}.json")})
        team.empty_store()
    assert len({alias[:-1] for alias in aliases[0] | aliases[1]}) == 40
    assert 5 <= len(aliases[0] & aliases[1]) <= 15


def test_a_file_is_written_again_without_growing_and_its_skips_can_be_labelled(team):
    team.cli("run")
    sheet = team.export("--sample", 30)
    team.hand_in(sheet[1:])
    assert "29 labels, 1 skipped" in team.validate("--out", FILE).out
    team.configure(validations=[FILE])
    team.hand_in(sheet[:1])
    assert "30 labels, 0 skipped" in team.validate("--out", FILE).out
    before = pairs_in(team.workdir.path / FILE)
    team.empty_store()
    team.cli("run")
    assert "30 labels, 0 skipped" in team.validate("--out", FILE).out
    assert (len(before), pairs_in(team.workdir.path / FILE)) == (30, before)
    team.label(40)
    assert "40 labels, 0 skipped" in team.validate().out


def test_sheets_and_validation_files_are_their_owners_alone(team):
    team.cli("run")
    before = os.umask(0o022)
    try:
        replaced = team.workdir.write("labels-empty.csv", "")
        team.cli(
            "labels", "export", "latest", "--criterion", "good", "--failures", "--out", replaced
        )
        team.label(11)
        assert team.validate("--out", FILE).code == 0
    finally:
        os.umask(before)
    written = [*team.workdir.path.glob("labels-*.csv"), team.workdir.path / FILE]
    assert [stat.S_IMODE(path.stat().st_mode) for path in written] == [0o600] * 3


@pytest.fixture
def released(team, tmp_path):
    """A project of format 1 with 20 of 60 cases labelled. Its judge is on today's port."""
    with tarfile.open(RELEASED) as tar:
        tar.extraction_filter = lambda member, _: member
        tar.extractall(tmp_path / "old")
    old = replace(team, workdir=Workdir(tmp_path / "old" / "project"))
    assert "validations" not in yaml.safe_load((old.workdir.path / "oloproof.yaml").read_text())
    old.workdir.write("app.py", (team.workdir.path / "app.py").read_text())
    old.policy()
    return old


def test_a_file_of_format_1_vouches_for_its_own_suite_and_is_rewritten_without_digests(released):
    team, validated = released, (3, "judge_misses_not_measured")
    team.empty_store()
    team.configure(validations=[FILE])
    cases = (team.workdir.path / "cases.jsonl").read_text()
    team.workdir.write("cases.jsonl", rows(60))
    assert team.gate() == (3, "judge_not_validated_on_suite")
    team.workdir.write("cases.jsonl", cases)
    assert team.gate() == validated

    old = pairs_in(team.workdir.path / FILE)
    assert team.validate("--out", FILE).code == 0
    text = (team.workdir.path / FILE).read_text()
    assert [pair for pair in old if pair["case"] in text or pair["output"][7:23] in text] == []
    team.empty_store()
    assert team.gate() == validated


def test_a_store_of_format_1_lends_its_labels_to_a_new_rubric(released):
    released.configure({"rubric_text": "Pass only right answers."})
    done = released.validate()
    assert (done.code, "20 labels, 0 skipped" in done.out) == (0, True)
    assert "2 versions have been tried" in done.out
