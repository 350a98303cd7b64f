// Type a command into a pane, and read what it printed.
package main

import (
	"fmt"

	"example.com/tmuxdocs/internal/arena"
	"example.com/tmuxdocs/tmux"
)

func main() { arena.Main(run) }

func run(server tmux.Server) error {
	// region: example
	pane, err := server.NewSession("sums", "shell")
	if err != nil {
		return err
	}
	if err := server.Type(pane, `echo "answer: $((6 * 7))"`); err != nil {
		return err
	}
	screen, err := server.WaitFor(pane, "answer: 42")
	if err != nil {
		return err
	}
	fmt.Println(screen)
	// endregion
	return nil
}
