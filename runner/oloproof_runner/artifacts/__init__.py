"""The typed artifacts: their shapes, and how they enter the evidence and are read back."""
