"""What the go-race lane knows of Go: its syntax, its packages, and the probe that it compiles in."""
