"""The regressions rule: did a case that worked on the baseline stop working?"""
