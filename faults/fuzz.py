"""Fuzzes each parser with atheris. Usage: python -m faults.fuzz [--seconds N] [TARGET ...]"""

import argparse
import re
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import atheris

_IS_WORKER = sys.argv[1:2] == ["--worker"]
with atheris.instrument_imports(include=["oloproof_runner"]) if _IS_WORKER else nullcontext():
    from faults.targets import TARGETS

BY_NAME = {target.__name__: target for target in TARGETS}
# Regular expressions hide these from the fuzzer's tracing.
_WORDS = ('\\"pass\\"', '\\"rationale\\"', "true", "false", "null", "<think>", "</think>", "{{")
_WORDS += ("}}", "input.", "data: ", "event: ", "[DONE]", "\\\\u0061", "\\\\ud800", "1e999", "NaN")


def fuzz(name: str, seconds: int) -> bool:
    """libFuzzer ends its process, so each target gets its own."""
    with tempfile.TemporaryDirectory() as folder:
        (corpus := Path(folder, "corpus")).mkdir()
        for number, seed in enumerate(TARGETS[BY_NAME[name]]):
            (corpus / str(number)).write_bytes(seed)
        (words := Path(folder, "words")).write_text("".join(f'"{word}"\n' for word in _WORDS))
        flags = [f"-max_total_time={seconds}", f"-dict={words}", f"-artifact_prefix={folder}/"]
        flags += ["-seed=1", "-timeout=10", "-max_len=400", "-print_final_stats=1"]
        command = [sys.executable, "-m", "faults.fuzz", "--worker", name, str(corpus), *flags]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        for found in Path(folder).glob("*-*"):
            print(f"{name} broke on {found.read_bytes()!r}", file=sys.stderr)
    if done.returncode:
        print(done.stdout[-3000:] or done.stderr[-3000:], file=sys.stderr)
    tried = re.search(r"number_of_executed_units: (\d+)", done.stderr)
    outcome = "broke" if done.returncode else "held"
    print(f"| {name} | {int(tried[1]) if tried else 0:,} | {outcome} |", flush=True)
    return not done.returncode


def main() -> int:
    if _IS_WORKER:
        atheris.Setup([sys.argv[0], *sys.argv[3:]], BY_NAME[sys.argv[2]])
        atheris.Fuzz()
    parser = argparse.ArgumentParser(prog="python -m faults.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(BY_NAME))
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    if unknown := set(options.targets) - set(BY_NAME):
        parser.error(f"no target {unknown.pop()}; choose from {', '.join(BY_NAME)}")
    print("| Target | Inputs | Outcome |\n|---|--:|---|", flush=True)
    held = [fuzz(name, options.seconds) for name in options.targets or BY_NAME]
    return not all(held)


if __name__ == "__main__":
    sys.exit(main())
