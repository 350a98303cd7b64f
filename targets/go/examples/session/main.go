// Create a session with two windows, and list them.
package main

import (
	"fmt"

	"example.com/tmuxdocs/internal/arena"
	"example.com/tmuxdocs/tmux"
)

func main() { arena.Main(run) }

func run(server tmux.Server) error {
	if _, err := server.NewSession("work", "editor"); err != nil {
		return err
	}
	if _, err := server.Run("new-window", "-t", "work:", "-n", "logs"); err != nil {
		return err
	}
	windows, err := server.Run("list-windows", "-t", "work", "-F", "#{window_name}")
	if err != nil {
		return err
	}
	fmt.Println(windows)
	return nil
}
