package tmuxdocs_test

import (
	"fmt"

	"example.com/tmuxdocs/internal/arena"
	"example.com/tmuxdocs/tmux"
)

// region: rename
func Example_rename() {
	arena.Source("Example_rename", func(server tmux.Server) error {
		pane, err := server.NewSession("notes", "draft")
		if err != nil {
			return err
		}
		if _, err := server.Run("rename-window", "-t", pane, "final"); err != nil {
			return err
		}
		names, err := server.Run("list-windows", "-t", "notes", "-F", "#{window_name}")
		fmt.Println(names)
		return err
	})
	// Output: final
}

// endregion

func Example_split() {
	arena.Source("Example_split", func(server tmux.Server) error {
		pane, err := server.NewSession("halves", "shell")
		if err != nil {
			return err
		}
		count, err := server.Run("split-window", "-h", "-t", pane, "-P", "-F", "#{window_panes}")
		fmt.Println(count, "panes")
		return err
	})
	// Output: 2 panes
}
