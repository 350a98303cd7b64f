"""What the py-async lane knows of Python: its syntax, its imports, and the probe that runs in the tests."""
