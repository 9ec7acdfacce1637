"""One module for each way of bounding a metric. `alpha` is always the error of one side."""
