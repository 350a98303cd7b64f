// Lay out a workspace from a description.
package main

import (
	"example.com/tmuxdocs/internal/arena"
	"example.com/tmuxdocs/tmux"
	"example.com/tmuxdocs/workspace"
)

func main() { arena.Main(run) }

func run(server tmux.Server) error {
	return workspace.Build(server, "dev",
		workspace.Window{Name: "code", Layout: "even-horizontal", Commands: []string{"cd /usr", "cd /etc"}},
		workspace.Window{Name: "logs", Layout: "tiled", Commands: []string{"tail -f /dev/null"}},
	)
}
