"""People's labels, and how far they let a judge be trusted."""
