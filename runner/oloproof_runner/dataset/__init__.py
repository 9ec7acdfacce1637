"""Datasets: their file formats, the validation of their rows, and the suite that they become."""
