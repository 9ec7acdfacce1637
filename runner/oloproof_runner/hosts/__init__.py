"""Where the user's Python runs: in a child process, or in the process that called the SDK."""
