"""The tests and benchmarks that tools/bench runs."""
