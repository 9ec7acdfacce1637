"""What people and programs are told about a run. Every format reads the one model."""
