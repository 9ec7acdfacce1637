"""The fault harness and the fuzz targets. docs/faults.md says how to run them."""

import os

# Before numpy loads: its pool of threads would not survive a fork, and costs CPU.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
