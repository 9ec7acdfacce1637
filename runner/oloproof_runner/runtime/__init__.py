"""What systems, evaluators and models share during one run."""
