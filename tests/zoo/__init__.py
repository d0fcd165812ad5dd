"""Real models and inputs for tests and benchmarks."""
