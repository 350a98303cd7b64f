"""This package observes what commands really did: which lines of an example ran, and which files they read.

`observer.RunObserver` is the entry point. It joins `reads`, which traces system calls, and the probes in
`lines`.
"""
