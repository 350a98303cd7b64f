"""This package has one directory for each language, which the arena finds by itself."""
