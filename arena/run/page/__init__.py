"""This package runs the inline blocks of one page, in place of the commands of an example."""
