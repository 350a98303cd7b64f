"""This package supports the shell."""
