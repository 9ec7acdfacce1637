"""Managed jobs: suites that the workspace runs, itself or on Temporal workers.

`part.JobsPart` admits a job and sees it through. Its cases wait in `ledger.Ledger`, which keeps one
result for each. A round is a list of batches; `batches.run_batch` runs one, wherever it is.
Its calls wait for `permits`, and go out through `rotation` with the present credentials.

`ledger.list_jobs(db, projects)` gives the `wire.Job` records that pages show.
"""
