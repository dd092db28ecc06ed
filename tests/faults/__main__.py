"""Run the fault test and print its counts. The exit status is 1 if an invariant is violated."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.faults.harness import open_harness
from tests.faults.invariants import CHECKS, collect_state, find_violations


def run_fault_test(directory, faults, seed):
    with open_harness(directory, faults, seed) as harness:
        harness.inject_faults(lambda fault: print(harness.injected.total(), fault, file=sys.stderr))
        with harness.connect() as conn:
            state = collect_state(harness, conn)
            violations = find_violations(state)
    for (part, kind), count in sorted(harness.injected.items()):
        print(f"{count:6} {part}: {kind}")
    outcomes = Counter(
        "acknowledged" if a.reply else a.error.partition(":")[0] if a.error else "killed"
        for a in state.attempts
    )
    print(
        f"{len(state.attempts):6} turns:",
        ", ".join(f"{n} {outcome}" for outcome, n in outcomes.items()),
    )
    for check in CHECKS:
        lines = violations.get(check.__name__, [])
        print(
            f"{len(lines):6} violations: {check.__name__.replace('_', ' ')}",
            *lines[:10],
            sep="\n\t",
        )
    return bool(violations)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="fault count (default: 200)")
    parser.add_argument("--seed", type=int, default=0, help="random seed (default: 0)")
    parser.add_argument(
        "--keep", type=Path, metavar="DIRECTORY", help="keeps the database and journal"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(run_fault_test(arguments.keep or Path(scratch), arguments.faults, arguments.seed))
