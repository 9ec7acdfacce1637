"""The store: the records of every run, in a journal while it runs and in DuckDB afterwards.

Code outside the runner uses `Store`, `StoredRun`, `queries` and `observations`. It never opens a
connection or writes SQL.
"""

from oloproof_runner.store.store import ORIGIN, NoSuchRunError, Store
from oloproof_runner.store.stored_run import CaseResult, StoredRun

__all__ = ["ORIGIN", "CaseResult", "NoSuchRunError", "Store", "StoredRun"]
