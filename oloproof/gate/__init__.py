"""The one pipeline that runs and decides a gate, for the CLI, the SDK, the Action and jobs."""
