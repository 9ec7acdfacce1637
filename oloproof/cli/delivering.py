"""Hands an outcome to the user in each form that was asked for."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oloproof.cli.output import print_json
from oloproof.deciding import Outcome
from oloproof.reports.building import EVERYTHING, build_report
from oloproof.reports.screen import Screen
from oloproof.reports.terminal import print_report


@dataclass(frozen=True)
class Delivery:
    json: bool = False
    text_to_stderr: bool = False
    """Standard output holds events, so the text report goes beside it."""
    markdown: bool = False
    summary_file: Path | None = None
    junit: Path | None = None
    html: Path | None = None
    include_content: bool = False
    push: str | None = None

    def deliver(
        self,
        outcome: Outcome,
        document: Callable[[], dict[str, Any]],
        notes: Sequence[str] = (),
        relaxations: Sequence[str] = (),
    ) -> int:
        """Return the command's exit code. `document` gives what `--json` prints."""
        if self.json:
            print_json(document())
        else:
            report = build_report(outcome, EVERYTHING, notes=notes, relaxations=relaxations)
            print_report(report, Screen(sys.stderr if self.text_to_stderr else sys.stdout))
        return outcome.exit_code
