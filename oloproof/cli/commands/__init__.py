"""One module for each command or group: its options, and what it prints.

`--help` imports these modules, so each imports anything beyond Typer inside its functions.
"""
