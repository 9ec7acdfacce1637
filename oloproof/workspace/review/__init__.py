"""The review queue: random samples, people's blind labels, and the trust they give a judge."""
