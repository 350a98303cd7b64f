"""Measurements, each run as `python -m benchmarks.<name>`. None of them is part of the package."""
