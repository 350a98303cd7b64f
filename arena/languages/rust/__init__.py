"""This package supports Rust."""
