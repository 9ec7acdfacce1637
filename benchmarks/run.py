"""Runs the benchmarks and prints Markdown tables: what each process cost, and the targets."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import PROGRAMS, Bench
from rate_limits import limits
from scenarios import SCENARIOS as OF_THE_RUNNER
from scenarios import Target
from workspace import workspace

SCENARIOS = OF_THE_RUNNER | {"limits": limits, "workspace": workspace}


def print_tables(bench: Bench, targets: list[Target]) -> None:
    if bench.costs:
        print("| Work | CPU s | Wall s | Peak MB | Store MB |\n|---|--:|--:|--:|--:|")
    for label, cost in bench.costs.items():
        store = f"{cost.store_mb:,.1f}" if cost.store_mb else ""
        print(f"| {label} | {cost.cpu_s:.2f} | {cost.wall_s:.2f} | {cost.peak_mb:,.0f} | {store} |")
    print("\n| Figure | Measured | Target | |\n|---|--:|---|---|")
    for target in targets:
        bound = f"at most {target.at_most:,}" if target.at_most else f"at least {target.at_least}"
        result = "met" if target.is_met else "missed"
        print(f"| {target.what} | {target.figure:.3g} | {bound} | {result} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:10} {one.__doc__}" for name, one in SCENARIOS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", help="default: all of them")
    names = parser.parse_args().scenarios or list(SCENARIOS)
    if unknown := set(names) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(unknown)}")
    endpoint = subprocess.Popen([sys.executable, PROGRAMS / "endpoint.py"], stdout=subprocess.PIPE)
    with endpoint, tempfile.TemporaryDirectory() as scratch:
        try:
            bench = Bench(Path(scratch), int(endpoint.stdout.readline()))
            print_tables(bench, [target for name in names for target in SCENARIOS[name](bench)])
        finally:
            endpoint.kill()


if __name__ == "__main__":
    main()
