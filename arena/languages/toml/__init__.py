"""This package supports TOML."""
