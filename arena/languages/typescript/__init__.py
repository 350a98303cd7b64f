"""This package supports TypeScript."""
