// Package workspace builds a session from a description.
package workspace

import "example.com/tmuxdocs/tmux"

// Window has one pane for each command.
type Window struct {
	Name     string
	Layout   string
	Commands []string
}

// Build makes a session that holds the windows.
func Build(server tmux.Server, session string, windows ...Window) error {
	for i, window := range windows {
		var pane string
		var err error
		if i == 0 {
			pane, err = server.NewSession(session, window.Name)
		} else {
			pane, err = server.Run("new-window", "-d", "-t", session+":", "-n", window.Name, "-P", "-F", "#{pane_id}")
		}
		if err != nil {
			return err
		}
		if err := fill(server, pane, window); err != nil {
			return err
		}
	}
	return nil
}

func fill(server tmux.Server, pane string, window Window) (err error) {
	for i, command := range window.Commands {
		if i > 0 {
			if pane, err = server.Run("split-window", "-t", pane, "-P", "-F", "#{pane_id}"); err != nil {
				return err
			}
		}
		if _, err = server.Run("select-layout", "-t", pane, window.Layout); err != nil {
			return err
		}
		if err = server.Type(pane, command); err != nil {
			return err
		}
	}
	return nil
}
