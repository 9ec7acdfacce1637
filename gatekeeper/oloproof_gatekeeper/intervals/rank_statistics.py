"""ROC AUC and average precision. Both need a case of each class."""

import numpy as np

from oloproof_gatekeeper.intervals.method import Flags, Floats


def roc_auc(scores: Floats, truths: Flags) -> float:
    """Return the chance that a positive case outscores a negative one, a tie counting a half."""
    positives, negatives = _counts_from_the_top(scores, truths)
    wins = negatives @ (np.cumsum(positives) - positives / 2)
    return float(wins / (positives.sum() * negatives.sum()))


def average_precision(scores: Floats, truths: Flags) -> float:
    """Return the mean, over the positive cases, of the precision at their score."""
    positives, negatives = _counts_from_the_top(scores, truths)
    precisions = np.cumsum(positives) / np.cumsum(positives + negatives)
    return float(positives @ precisions / positives.sum())


def _counts_from_the_top(scores: Floats, truths: Flags) -> Floats:
    _, levels = np.unique(-scores, return_inverse=True)
    return np.array([np.bincount(levels, truths), np.bincount(levels, ~truths)], dtype=float)
