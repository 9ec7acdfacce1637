"""Repeats across shards and resumes. Every command runs with an empty store, as CI jobs do."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

from oloproof.gate.earlier_repeats import earlier_repeats
from oloproof.gate.shards import shard_of
from oloproof_runner.config.policy import load_policy
from oloproof_runner.config.project import Part
from oloproof_runner.engine.setup import new_id
from oloproof_runner.repeats import as_repeat, judgments_of
from oloproof_runner.run_record import Assembly
from oloproof_runner.settings import Settings
from support.ci_jobs import jobs
from support.server import Server, reply
from support.workdir import NOTHING_BROKE, rows

__all__ = ["jobs"]
OLD = ("--baseline-config", "old.yaml")
WRONG = {"answer": "no"}
# With 12 cases, this many failures send a suspect to the baseline.
M = 11


def commit(jobs, rule=NOTHING_BROKE, **config):
    jobs.work.config("old.yaml", url=f"{jobs.server.url}/old")
    jobs.commit(rows(12), rule, **config)


def fail(jobs, **times):
    """Make the candidate fail each of these cases on its first so many calls."""
    seen = Counter()

    def special(call):
        case = f"c{call.json['q']}"
        seen[case] += call.path != "/old"
        return WRONG if call.path != "/old" and seen[case] <= times.get(case, 0) else None

    jobs.special = special


def repeats(jobs, n_own):
    """Count the calls since the last look that are beyond each case's own."""
    return dict(jobs.calls() - Counter(dict.fromkeys(range(12), n_own)))


def decision(jobs, done):
    [found] = jobs.pushed(done)["gate"]["verdict"]["decisions"]
    return done.code, found


def test_shards_repeat_their_own_suspects_as_often_as_the_whole_suite_needs(jobs):
    assert [shard_of(case, 2) for case in ("c0", "c2", "c3")] == [2, 1, 1]
    commit(jobs, NOTHING_BROKE | {"max_regressions": 1})
    fail(jobs, c0=99, c2=99, c3=2)
    jobs.shards(2, *OLD)
    assert repeats(jobs, 2) == {0: M + 3, 2: M + 3, 3: 2}
    # Case 3 would now pass, and so would the others.
    fail(jobs)
    assert jobs.shard("1/2", *OLD).code == 0
    merged = jobs.merge(*OLD, "--push", jobs.bucket)
    assert not jobs.calls()
    assert jobs.new_machine().cli("verify", merged.json["pushed_to"]).code == 0
    code, found = decision(jobs, merged)
    assert (code, found["reasons"]) == (1, ["regressions_exceed_limit"])
    assert [
        (one["position"], one["status"], one["candidate"]["failed"], one["baseline"]["passed"])
        for one in found["regressions"]["suspects"]
    ] == [(0, "confirmed", M, 5), (2, "confirmed", M, 5), (3, "flaky", 2, 1)]


def test_against_a_stored_baseline_a_resume_and_a_merge_make_the_repeats_that_they_can(jobs):
    commit(jobs)
    stored = ("--baseline", jobs.bucket.with_name("main"))
    assert jobs.gate("--push", stored[1]).code == 3
    jobs.commit(rows(12), NOTHING_BROKE | {"max_regressions": 1}, system=other_version(jobs))
    fail(jobs, c0=3, c3=99)
    jobs.calls()
    assert jobs.shard("1/2", *stored).code == 0
    assert "cannot repeat the suspects" in jobs.shard("2/2").out
    merged = jobs.new_machine().cli("gate", "--merge", jobs.bucket, *stored, "--push", jobs.bucket)
    assert (merged.code, repeats(jobs, 1)) == (3, {3: M - 1})
    assert "--resume in place of --merge" in " ".join(merged.out.split())
    jobs.merge(*stored, *OLD, "--push", jobs.bucket)
    assert repeats(jobs, 0)[3] == 4
    assert (jobs.resume(*stored).code, repeats(jobs, 0)) == (0, {0: 3})


def other_version(jobs):
    return {"name": "app", "version": "2", "http": {"url": jobs.server.url}}


def test_a_resume_goes_on_from_the_last_repeat_and_makes_again_those_that_an_outage_took(jobs):
    commit(jobs, budget={"model_calls": 12 + 5})
    # One more answer than a single run gets would be right, and would clear the suspect.
    script = iter([*[WRONG] * 7, reply(400), reply(400), reply(400), *[WRONG] * (M - 7)])
    jobs.special = lambda call: (
        next(script, None) if (call.path, call.json["q"]) == ("/", 0) else None
    )
    assert (jobs.resume(*OLD).code, repeats(jobs, 2)) == (5, {0: 5})
    assert (jobs.resume(*OLD).code, repeats(jobs, 0)) == (3, {0: 1 + 3})
    code, found = decision(jobs, jobs.resume(*OLD))
    assert (code, repeats(jobs, 0)) == (1, {0: M - 7 + 4})
    assert found["regressions"]["suspects"][0]["candidate"] == {
        "passed": 0,
        "failed": M,
        "missing": 0,
    }


def test_a_resume_calls_every_case_if_an_error_that_may_hide_a_wrong_answer_blocks(jobs):
    commit(jobs)
    jobs.special = lambda call: reply(200, "?") if (call.path, call.json["q"]) == ("/", 0) else None
    assert (jobs.resume(*OLD).code, repeats(jobs, 2)) == (3, {})
    fail(jobs)
    assert (jobs.resume(*OLD).code, jobs.calls().total()) == (0, 24)


def test_of_two_tries_that_could_not_see_each_other_the_first_result_of_a_repeat_stands(workdir):
    with Server(lambda call: WRONG) as server:
        workdir.project(rows(1), url=server.url).policy(NOTHING_BROKE)
        workdir.cli("run")
    store, policy = workdir.store, load_policy(workdir.path / "release.yaml", Settings())
    run, [result], tries = store.run("latest").run, store.run("latest").results(), []
    failed = result.judgments["right"]
    passed = replace(failed, passed=True)
    for age, verdicts in enumerate([[[failed], []], [[passed], [failed], [passed]]]):
        own = {"id": new_id("run"), "created_at": run.created_at + timedelta(age)}
        made = (
            as_repeat(replace(result.execution, replicate=n), one)
            for n, one in enumerate(verdicts, 1)
        )
        tries.append(store.import_run(run.model_copy(update=own), made).run.id)
    merged = run.model_copy(
        update={"assembly": Assembly(run_ids=tries, withheld=[], from_bundles=True)}
    )
    taken = earlier_repeats(store, merged, None, Part(is_merge=True), policy)
    results = [(one.replicate, judgments_of(one)["right"].passed) for one in taken]
    assert results == [(1, False), (2, False), (3, True)]
