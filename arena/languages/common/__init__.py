"""This package holds the code that several languages share. It is not a language itself."""
