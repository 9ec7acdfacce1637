"""One module for each key under `system:`, with its SystemKind as `KIND`.

Reading a config imports them all, so each imports anything heavy inside `open`.
"""
