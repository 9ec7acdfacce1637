version: 1
rules:
  - {id: precise, metric: precision, min: 0.55}
  - {id: finds-churn, metric: recall, min: 0.55}
  - {id: calibrated, metric: brier, max: 0.25}
  # AUC cannot bound a missing case, so its rule must say how many it tolerates.
  - {id: ranks-well, metric: auc, min: 0.65, max_missing_fraction: 0}
