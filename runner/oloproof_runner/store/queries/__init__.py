"""Read-only queries that the rest of the product needs, one module for each subject.

Only the runner writes SQL against its store. Code outside it calls a function here.
"""
