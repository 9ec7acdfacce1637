"""Managed jobs: suites that the workspace runs, in its own process or on Temporal workers.

`admission` checks a job and queues its cases. `scheduler` splits them into batches, and gives a
round of batches at a time to one of the `executors`. `batch_runner` runs a batch under a lease,
which `leases` grants. When the job is over, `results` stores it as a run.
"""
