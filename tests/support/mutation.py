"""Tries mutmut's mutants. `.ci/mutate` runs this in a copy of the tree, which it rewrites.

`mutmut run` starts pytest again for every mutant, which costs more than these tests do. Here they
are collected once, and each mutant gets a fork of that process.
"""

import argparse
import ast
import difflib
import gc
import hashlib
import json
import os
import random
import resource
import signal
import time
from collections import Counter, defaultdict
from fnmatch import fnmatch
from pathlib import Path

import pytest
from mutmut.mutation.file_mutation import mutate_file_contents
from mutmut.mutation.trampoline import set_mutant_under_test
from mutmut.state import state

TESTS = ["tests/gatekeeper", *map(str, Path("tests/runner/privacy").glob("test_redact*.py"))]
# Neither decides anything: one is transport, and the other is itself a test of the intervals.
_LEFT_OUT = {"service", "audit"}
GENERATED, RESULTS, SURVIVORS = Path("../generated"), Path("../results"), Path("../survivors")


class Undecorate(ast.NodeTransformer):
    """mutmut skips decorated functions, and a warm cache would hide a mutant."""

    def visit_FunctionDef(self, node):
        marks = [ast.unparse(mark).partition("(")[0] for mark in node.decorator_list]
        if marks not in (["property"], ["cache"], ["lru_cache"]):
            return node
        node.decorator_list = []
        rebinding = f"{node.name} = property({node.name})" if marks == ["property"] else ""
        return [node, *ast.parse(rebinding).body]


def mutate(path):
    """Put every mutant into the file, and return what each one changes."""
    source = ast.unparse(Undecorate().visit(ast.parse(path.read_text())))
    kept = GENERATED / hashlib.sha256(source.encode()).hexdigest()
    if not kept.exists():
        made = mutate_file_contents(str(path), source)
        lines = [line.strip() for line in made.code.splitlines()]

        def text(name):
            span = made.line_span_by_function_name[name]
            return "\n".join(lines[span.start - 1 : span.end]).replace(name, "").split("\n")

        changes = {}
        for name in made.mutant_names:
            original = text(name.rpartition("_")[0] + "_orig")
            diff = list(difflib.unified_diff(original, text(name), n=0))[2:]
            changes[name] = "\n".join(line for line in diff if line[1:] and line[0] != "@")
        kept.write_text(json.dumps([made.code, changes]))
    code, changes = json.loads(kept.read_text())
    path.write_text(code)
    module = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
    return {f"{module}.{name}": change for name, change in changes.items()}


def call(test):
    given = test.callspec.params if hasattr(test, "callspec") else {}
    with pytest.MonkeyPatch.context() as patch:
        fixtures = {"monkeypatch": patch} if "monkeypatch" in test.fixturenames else {}
        test.obj(**given, **fixtures)


def covering(tests):
    """Return each function's tests, the quick ones first."""
    found, seconds = defaultdict(list), {}
    set_mutant_under_test("stats")
    for test in tests:
        state()._stats.clear()
        began = time.process_time()
        call(test)
        seconds[test] = time.process_time() - began
        for function in state()._stats:
            found[function].append(test)
    set_mutant_under_test("")
    return {function: sorted(own, key=seconds.get) for function, own in found.items()}


def trial(mutant, tests, seconds):
    """Return the outcome, and the test that failed. No test starts after `seconds` of CPU."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        set_mutant_under_test(mutant)
        for index, test in enumerate(tests):
            if time.process_time() > seconds:
                break
            signal.setitimer(signal.ITIMER_PROF, max(5, seconds))
            try:
                call(test)
            except BaseException:
                os.write(writing, str(index).encode())
                os._exit(1)
        os._exit(0)
    os.close(writing)
    status = os.waitpid(child, 0)[1]
    with os.fdopen(reading) as pipe:
        index = pipe.read()
    if index:
        return "killed", tests[int(index)]
    return "timeout" if status else "survived", None


class Trials:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, mutants, seconds):
        self.mutants, self.seconds = mutants, seconds

    def pytest_runtestloop(self, session):
        assert not session.testsfailed, "the tests could not be collected"
        tests_of = covering(session.items)
        gc.freeze()
        RESULTS.touch()
        earlier = dict(json.loads(line) for line in RESULTS.read_text().splitlines())
        counts, survivors = defaultdict(Counter), []
        for mutant, change in self.mutants.items():
            key, function = f"{mutant}\n{change}", mutant.rpartition("__mutmut_")[0]
            outcome = earlier.get(key, "survived")
            if outcome == "survived":
                tests = tests_of.get(function, [])
                outcome, killer = trial(mutant, tests, self.seconds)
                # The killer is the likeliest to notice the function's next mutants too.
                if killer:
                    tests.insert(0, tests.pop(tests.index(killer)))
                with RESULTS.open("a") as file:
                    print(json.dumps([key, outcome]), file=file)
            counts[function.rpartition(".")[0]][outcome] += 1
            survivors += [key] if outcome == "survived" else []
        SURVIVORS.write_text("\n\n".join(survivors))
        for module, found in [*counts.items(), ("all", sum(counts.values(), Counter()))]:
            print(f"{module:52}{found.total():5} mutants", *sorted(found.items()))
        print(f"The survivors are listed in {SURVIVORS.resolve()}")
        return True


def main():
    parser = argparse.ArgumentParser(prog=".ci/mutate FOLDER")
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as '*.verdict.*'")
    parser.add_argument("--seconds", type=float, default=30, help="of CPU for one mutant's tests")
    parser.add_argument("--sample", type=int, help="try a seeded sample of this many mutants")
    parser.add_argument("-k", default="", help="pytest's choice of tests")
    options = parser.parse_args()
    GENERATED.mkdir(exist_ok=True)
    paths = [
        *Path("oloproof_gatekeeper").rglob("*.py"),
        Path("oloproof_runner/privacy/redaction.py"),
    ]
    mutants = {
        name: change
        for path in sorted(paths)
        if not _LEFT_OUT.intersection(path.parts)
        for name, change in mutate(path).items()
        if any(fnmatch(name, pattern) for pattern in options.patterns)
    }
    if options.sample:
        print(f"Trying {options.sample} of {len(mutants)} mutants")
        drawn = set(random.Random(0).sample(list(mutants), options.sample))
        mutants = {name: change for name, change in mutants.items() if name in drawn}
    plugin = Trials(mutants, options.seconds)
    return pytest.main(["-q", "-s", "-k", options.k, *TESTS], plugins=[plugin])


if __name__ == "__main__":
    raise SystemExit(main())
