"""See what commands really did: which lines of an example ran, and which files they read.

`observer.RunObserver` is the way in. It joins `reads`, which traces system calls, and the probes in `lines`.
"""
