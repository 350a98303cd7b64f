"""This package decides what the evidence means. It starts no process.

`status.judge` gives every block its status, from the `observations` that parsers and runs made of the block.
`drift` compares quotes with the text that runs, `coverage` accounts for every quoted file, and `waivers`
finds the waivers that nothing needs any more. The only file that the package writes is the accepted list.
"""
