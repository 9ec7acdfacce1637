"""Fills an exported file with synthetic labels, to try the loop: python fill_labels.py labels.csv

On a real project people do this, in a spreadsheet or with `oloproof review`.
"""

import csv
import json
import sys
from pathlib import Path


def fill(path: Path) -> None:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        is_brush_off = json.loads(row["output"]).startswith("Thank you for writing")
        row.update(passed="fail" if is_brush_off else "pass", labelled_by="synthetic")
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    fill(Path(sys.argv[1]))
