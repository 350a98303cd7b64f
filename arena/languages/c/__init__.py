"""This package supports C and C++."""
