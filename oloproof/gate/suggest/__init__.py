"""`plan --suggest`: a first policy, from a run of the whole suite."""
