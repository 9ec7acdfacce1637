"""The evidence of every run: journals while it goes on, and one DuckDB file afterwards."""

from oloproof_runner.store.store import ORIGIN, NoSuchRunError, Store
from oloproof_runner.store.stored_run import CaseResult, StoredRun

__all__ = ["ORIGIN", "CaseResult", "NoSuchRunError", "Store", "StoredRun"]
