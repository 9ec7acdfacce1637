"""`run --shard` and `gate --merge`. Every command runs with an empty store, as CI jobs do."""

import shutil
from pathlib import Path

import pytest

from oloproof.bundles.signatures import generate_key
from oloproof.gate.shards import shard_of
from support.bundles import all_text
from support.ci_jobs import figures, in_github, jobs, once
from support.judges import PASS, completion, rubric_judge
from support.server import reply
from support.workdir import FLOOR, NO_WORSE, RIGHT, rows

__all__ = ["jobs"]
FAMILY = {"families": [{"id": "slices", "rules": ["on-a"]}]}
NO_FAILURE = {"id": "none", "metric": "right", "kind": "observed_count", "max_failures": 0}


def in_shard(index, count, n_cases):
    return [n for n in range(n_cases) if shard_of(f"c{n}", count) == index]


def test_the_split_is_fixed_and_even():
    assert [shard_of(f"c{n}", 4) for n in range(8)] == [2, 4, 3, 1, 1, 3, 1, 4]
    assert all(abs(len(in_shard(index, 4, 4000)) - 1000) < 100 for index in range(1, 5))


def test_four_shards_give_the_figures_and_decision_of_one_run(jobs):
    cases = [{**row, "metadata": {"kind": "ab"[n % 2]}} for n, row in enumerate(rows(70, wrong=3))]
    on_slice = {**NO_WORSE, "id": "on-a", "scope": "slice/metadata.kind=a", "min_support": 30}
    jobs.work.config("old.yaml", url=f"{jobs.server.url}/old")
    config = {"slices": ["metadata.kind"], "replicates": 2}
    jobs.commit(cases, FLOOR, NO_WORSE, on_slice, policy=FAMILY, **config)

    def special(call):
        is_old, q = call.path == "/old", call.json["q"]
        return reply(400) if q == 9 else {"answer": "no"} if q % 11 == is_old else None

    jobs.special, options = special, ("--baseline-config", "old.yaml")
    jobs.shards(4, *options)
    assert jobs.calls() == once(4 * [*range(70)])
    assert '"q"' not in all_text(jobs.bucket)
    merged = jobs.merge(*options, "--push", jobs.bucket)
    assert not jobs.calls()
    whole = jobs.gate(*options, "--push", jobs.bucket)
    assert figures(jobs, merged) == figures(jobs, whole)
    assert merged.json["decisions"][2]["cases"]["eligible"] == 35
    assert jobs.new_machine().cli("verify", merged.json["pushed_to"]).code == 0


@pytest.mark.parametrize("kind", ["early stopping", "clusters"])
def test_a_merge_follows_the_plan_of_one_run(jobs, kind):
    if kind == "clusters":
        cases = [{**row, "group_id": f"g{n // 3}"} for n, row in enumerate(rows(150, wrong=4))]
        jobs.commit(cases, policy={"max_cluster_size": 3})
    else:
        jobs.commit(rows(160, wrong=3), policy={"early_stopping": True})
    jobs.shards(2)
    merged, whole = jobs.merge("--push", jobs.bucket), jobs.gate("--push", jobs.bucket)
    assert figures(jobs, merged) == figures(jobs, whole)
    assert merged.json["status"] == ("DECIDED" if kind == "clusters" else "DECIDED_EARLY")


def test_a_merge_needs_no_key_and_still_holds_a_judge_to_its_validation(jobs, monkeypatch):
    judge = rubric_judge(jobs.server.url, api_key_env="JUDGE_KEY")
    config = {"evaluators": [RIGHT, judge], "egress": ["failure_reasons"]}
    jobs.commit(rows(20, wrong=1), {**FLOOR, "metric": "good"}, **config)
    jobs.special = lambda call: None if call.path == "/" else completion(PASS)
    monkeypatch.setenv("JUDGE_KEY", "sk-0123456789abcdefghij")
    jobs.shards(1)
    monkeypatch.delenv("JUDGE_KEY")
    merged = jobs.merge("--push", jobs.bucket)
    assert (merged.code, merged.json["decisions"][0]["reasons"]) == (3, ["evaluator_not_validated"])
    assert "to equal -1, got 0" in all_text(Path(merged.json["pushed_to"]))
    assert len(jobs.server.calls) == 40


def test_a_shard_alone_is_no_evidence_and_no_baseline(jobs):
    jobs.commit(rows(40))
    events = jobs.shard("1/1", "--json").events
    assert (events[-1]["exit_code"], events[-1]["shard"]) == (0, "1/1")
    for command in (["gate", "latest"], ["gate", "--baseline", events[-1]["pushed_to"]]):
        done = jobs.work.cli(*command)
        assert done.code == 2 and "a shard alone is no evidence" in done.err


def test_no_other_shard_stands_in_for_a_missing_one(jobs):
    policy = {"block_on_partial_run": False, "block_on": ["FAIL"]}
    old = jobs.commit(rows(60), policy=policy)
    assert jobs.shard("2/2").code == 0
    jobs.repository.commit()
    done = jobs.merge()
    assert done.code == 2 and f"is of another commit, {old[:7]}" in done.err
    assert jobs.shard("1/2").code == 0

    def refusal():
        done = jobs.new_machine().cli("gate", "--merge", jobs.bucket)
        assert done.code == 5
        return " ".join(done.out.split())

    assert "Shard 2/2 is missing. run_" in refusal()
    for why, change in [
        ("has other cases", lambda: jobs.work.write("cases.jsonl", rows(59))),
        ("has another config", lambda: jobs.work.config(url=f"{jobs.server.url}/other")),
    ]:
        change()
        assert jobs.shard("2/2").code == 0
        jobs.repository.git("checkout", ".")
        assert why in refusal()
    assert jobs.shard("2/3").code == 0
    assert "cannot stand in" in refusal()
    jobs.calls()
    assert jobs.gate("--resume", jobs.bucket).json["completeness"] == "COMPLETE"
    assert jobs.calls() == once(set(in_shard(2, 2, 60)) - set(in_shard(2, 3, 60)))


def test_running_shards_again_is_no_second_chance_but_mends_an_outage(jobs):
    jobs.commit(rows(12), NO_FAILURE)
    flaky, down, unreadable = in_shard(1, 2, 12)[:3]
    replies = {flaky: lambda: {"answer": "no"}, down: lambda: reply(503), unreadable: reply}
    jobs.special = lambda call: replies.get(call.json["q"], lambda: None)()
    jobs.shards(2)
    jobs.calls()
    replies.clear()
    assert jobs.shard("1/2").code == 0
    assert jobs.calls() == once([down])
    first = jobs.merge("--push", jobs.bucket)
    assert (first.code, first.json["decisions"][0]["cases"]["missing"]) == (1, 1)
    assert jobs.shard("1/2").code == 0
    assert jobs.merge().json["run_id"] == first.json["run_id"]
    assert jobs.shard("1/1").code == 0
    assert (jobs.merge().code, jobs.calls()) == (1, {})


def test_of_two_tries_that_could_not_see_each_other_the_first_counts(jobs, tmp_path):
    jobs.commit(rows(5), NO_FAILURE)
    jobs.special = lambda call: {"answer": "no"}
    jobs.shards(1)
    first = shutil.move(jobs.bucket, tmp_path / "first")
    jobs.special = lambda call: None
    jobs.shards(1)
    shutil.copytree(first, jobs.bucket, dirs_exist_ok=True)
    shutil.rmtree(jobs.bucket / ".index")
    assert jobs.merge().code == 1


def test_a_merge_is_held_to_an_earlier_failure_at_its_address(jobs):
    jobs.commit(rows(5), NO_FAILURE)
    jobs.special = lambda call: {"answer": "no"}
    assert jobs.gate("--push", jobs.bucket).code == 1
    jobs.special = lambda call: None
    jobs.shards(1)
    merged = jobs.merge()
    assert merged.code == 4 and "failed_before" in merged.json["decisions"][0]["reasons"]


def test_the_shards_of_two_matrix_entries_are_never_mixed(jobs, monkeypatch):
    jobs.commit(rows(30))
    in_github(monkeypatch, 1, "shard")
    jobs.shards(1)
    jobs.special = lambda call: {"answer": "no"}
    jobs.shards(1)
    jobs.shards(1, "--job-key", "small")
    assert jobs.calls().total() == 90
    in_github(monkeypatch, 1, "merge")
    done = jobs.merge()
    assert done.code == 2 and "its own --job-key" in done.err
    assert jobs.merge("--job-key", "small").code == 1


def test_the_shards_share_one_budget(jobs):
    jobs.commit(rows(40), budget={"model_calls": 39})
    codes = [jobs.shard(f"{index}/2").code for index in (1, 2)]
    assert (sorted(codes), jobs.calls().total()) == ([0, 5], 39)
    done = jobs.new_machine().cli("gate", "--merge", jobs.bucket)
    assert done.code == 5 and "did not finish: it used up its budget" in done.out
    assert jobs.shard(f"{codes.index(5) + 1}/2").code == 0
    assert (jobs.merge().code, jobs.calls().total()) == (0, 1)


def test_with_a_key_only_its_own_shards_are_merged_and_the_result_is_proof(
    jobs, monkeypatch, tmp_path
):
    commit, key = jobs.commit(rows(40)), generate_key(tmp_path / "key.pem")
    assert jobs.shard("1/2").code == 0
    monkeypatch.setenv("OLOPROOF_RUNNER_KEY", str(tmp_path / "key.pem"))
    assert jobs.shard("2/2").code == 0
    assert jobs.merge().code == 5
    assert jobs.shard("1/2").code == 0
    assert jobs.merge("--push", jobs.bucket).code == 0
    again = jobs.merge("--push", tmp_path / "again")
    done = jobs.work.cli("verify", again.json["pushed_to"], "--commit", commit, "--key", key)
    assert done.code == 0, done.out


def test_a_rule_on_a_slice_of_the_outputs_is_refused_before_any_call(jobs):
    rule = {**NO_WORSE, "id": "on-a", "scope": "slice/confidence:0.5=ge_0.5", "min_support": 30}
    jobs.commit(rows(4), rule, policy=FAMILY, slices=["confidence:0.5"])
    done = jobs.shard("1/2")
    assert (done.code, jobs.calls()) == (2, {}) and "List raw_outputs and artifacts" in done.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --shard 0/4 --push out", "K counts from 1"),
        ("run --shard 5/4 --push out", "is not a shard"),
        ("run --shard 1/4", "needs --push"),
        ("run --push out", "only with --shard"),
        ("run --shard 1/4 --push workspace", "not continued from the workspace"),
        ("run --shard 1/4 --push out --cloud", "--cloud cannot be used with --shard"),
        ("run --shard 1/4 --push out --junit a.xml", "give --junit to `gate --merge`"),
        ("gate --merge out", "has no usable shard"),
        ("gate --merge=", "not a valid bundle address"),
        ("gate --merge out --resume", "cannot be used together"),
        ("gate latest --merge out", "leave RUN out"),
        ("gate --resume latest", "latest is a run"),
    ],
)
def test_a_wrong_command_says_what_to_do(workdir, command, message):
    done = workdir.project(rows(2)).cli(*command.split())
    assert done.code == 2 and message in done.err
