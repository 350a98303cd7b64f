"""This package decides what the evidence means. It starts no process and writes no file.

`status.judge` gives every block its status, from the `observations` that parsers and runs made of it.
`drift` compares quotes with the text that runs, `coverage` accounts for every quoted file, and `stale` finds
the waivers that nothing needs any more.
"""
