"""The names that the user docs show have been released, and must stay. `interface.txt` has them."""

from pathlib import Path

from support.interface import documented_names

PINNED = Path(__file__).with_name("interface.txt")


def as_lines(pairs):
    owners = sorted({owner for owner, _ in pairs})
    return [f"{one}: {' '.join(sorted(n for owner, n in pairs if owner == one))}" for one in owners]


def test_no_released_name_is_gone_and_every_new_one_is_listed(gated):
    interface = documented_names(gated)
    lines = (line.rpartition(": ") for line in PINNED.read_text().splitlines())
    pinned = {(owner, name) for owner, _, names in lines for name in names.split()}
    assert as_lines(pinned - interface) == [], "released, and now gone"
    assert as_lines(interface - pinned) == [], f"add these to {PINNED.name}"
