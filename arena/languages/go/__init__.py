"""This package supports Go."""
