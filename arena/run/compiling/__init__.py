"""This package checks a page's blocks with their language's compiler, in one batch.

A language implements `model.Compiler`: it wraps each block in a source file, and reads its compiler's
messages. `batch.check_blocks` does the rest, which is the same for every language.
"""
