"""One module for each dataset format, with its DatasetFormat as `FORMAT`.

Reading any dataset imports them all, so each imports anything heavy inside its `read`.
"""
