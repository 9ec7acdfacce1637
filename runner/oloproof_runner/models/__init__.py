"""Model providers: their requests, and how their replies are read."""
