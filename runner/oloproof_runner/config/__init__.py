"""`oloproof.yaml` and `release.yaml`: their models, and how they are read and checked."""
