"""`system.rag`: its options, its stages, and the identity of each stage."""
