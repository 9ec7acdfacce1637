"""What a client found about a pair of runs stays with that pair."""

from contextlib import closing

from oloproof.workspace.database import Database
from oloproof.workspace.findings import FindingBook
from oloproof_gatekeeper.results import Finding

SAME_SERVER = Finding(reason="baseline_not_distinct", remedy="Start each side's own server.")
STALE = Finding(reason="evidence_stale", remedy="Run it again.")


def test_a_finding_stays_with_its_pair_in_either_order(tmp_path):
    with closing(Database(tmp_path / "workspace.sqlite")) as db:
        book = FindingBook(db)
        assert book.add("run_b", "run_a", [SAME_SERVER, STALE])
        assert not book.add("run_a", "run_b", [SAME_SERVER])
        assert not book.add("run_b", "run_a", [])
        assert book.between("run_a", "run_b") == book.between("run_b", "run_a") == [SAME_SERVER]
        assert book.between("run_b", "run_c") == []
