"""Reading and comparing users' JSON values and text."""
