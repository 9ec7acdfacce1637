version: 1
rules:
  - {id: routes-well, metric: right_team, min: 0.80}
  # To compare prompt.md with the committed one, add this rule and run:
  #   oloproof gate --baseline-ref HEAD
  # - {id: no-worse, metric: right_team, kind: non_inferiority, margin: 0.15}
