"""docs-arena runs the examples that documentation quotes against a private tmux server, with proof."""

__version__ = "0.1.0"
