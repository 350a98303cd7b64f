"""The halves of the sandboxes that run in a keeper. They may import no third-party package."""
