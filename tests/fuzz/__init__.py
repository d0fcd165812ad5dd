"""Fuzzing of the importers: see `make fuzz`."""
