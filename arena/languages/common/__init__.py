"""This package holds what several languages share. It is no language itself."""
