"""This package has one folder for each language, which the arena finds by itself."""
