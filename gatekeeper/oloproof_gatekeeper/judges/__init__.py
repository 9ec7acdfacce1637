"""A judge's accuracy against people's labels, and what that lets it decide."""
