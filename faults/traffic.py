"""Many runs at once, and an endpoint that misbehaves."""

import shutil
from collections import Counter

from faults.endpoint import MISBEHAVIOURS
from faults.processes import Command, cli, require
from faults.trial import HOME, Trial
from oloproof_runner.store import Store

_ATTEMPTS = 4


def eight_at_once(trial: Trial) -> str:
    """They start on no store, fetch one baseline, and share the store with a reader and a prune."""
    trial.fill_store()
    bundle = trial.push()
    shutil.rmtree(HOME)
    gates = [Command("gate", "--baseline", bundle, "--json") for _ in range(8)]
    others = [cli(*words) for words in (["runs"], ["prune", "--older-than", "1d"]) * 2]
    for ended in [gate.wait() for gate in gates]:
        ended.expect(trial.true_code)
    for ended in others:
        ended.expect(0)
    trial.check_whole(9)
    missing = [
        difference["n_missing"]
        for terms in Store(HOME).documents("verdict")
        for difference in terms["assessment"]["differences"]
    ]
    require(missing == [0] * 8, f"the comparisons lack {missing} cases")
    require(Counter(trial.take_calls()) == dict.fromkeys(range(trial.n_cases), 8), "calls differ")
    return "all complete"


def misbehaving(trial: Trial, kind: str) -> str:
    """Some cases meet the fault once or twice, and some at every attempt."""
    trial.concurrency = 16
    faults = {
        n: {
            "fault": trial.random.choice(MISBEHAVIOURS[kind]),
            "times": trial.random.choice([1, 2, 99]),
        }
        for n in trial.random.sample(range(trial.n_cases), trial.random.choice([4, 12, 36]))
    }
    trial.write_project(faults, timeout_s=1 if kind == "stalls" else 10)
    code = cli("gate").code
    [stored] = Store(HOME).runs(9)
    answered, judged = trial.audit(stored)
    calls = Counter(trial.take_calls())
    require(max(calls.values()) <= _ATTEMPTS, "a case was tried more than four times")
    for n in range(trial.n_cases):
        served = n not in faults or calls[n] > faults[n]["times"]
        require(
            served == (n in answered) == (n in judged), f"case {n}, {faults.get(n)}, is miscounted"
        )
        require(served or kind == "sends garbage" or calls[n] == _ATTEMPTS, f"{n} was not retried")
    require(code == trial.code_for(judged), f"exit {code}, not {trial.code_for(judged)}")
    return f"exit {code}"
