module example.com/tmuxdocs

go 1.22
