"""Human labels: sampling outputs, storing their labels, and validating judges against them."""
