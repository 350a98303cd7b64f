"""This package holds the parts of the sandboxes that run in a keeper. They may import no third-party code."""
