"""This package supports JavaScript."""
