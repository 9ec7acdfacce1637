version: 1
rules:
  # Passes only if the whole 95% interval lies at or above 80%. `oloproof plan` says what that takes.
  - id: label-floor
    metric: right_label
    min: 0.80
