"""Files of rows: JSONL and CSV readers, and the cases that a dataset's rows become."""
