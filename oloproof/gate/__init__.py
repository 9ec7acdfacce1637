"""The gate's workflow: runs a candidate and its baseline, decides, and delivers the reports."""
