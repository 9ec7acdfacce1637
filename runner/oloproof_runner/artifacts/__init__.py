"""Typed artifacts: the models of what a system records, such as a retrieval or a trajectory."""
