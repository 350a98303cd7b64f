"""This package supports Python."""
