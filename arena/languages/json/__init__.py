"""This package supports JSON."""
