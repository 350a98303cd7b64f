// Package tmux is the small client that the examples document.
package tmux

import (
	"cmp"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// Server says how to reach a tmux server. The zero value is the user's own.
type Server struct {
	Program string
	Socket  string
}

// Run sends one command, and returns what it printed.
func (s Server) Run(args ...string) (string, error) {
	cmd := exec.Command(cmp.Or(s.Program, "tmux"))
	if s.Socket != "" {
		cmd.Args = append(cmd.Args, "-S", s.Socket)
	}
	cmd.Args = append(cmd.Args, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimRight(string(out), "\n"), nil
}

// NewSession starts a detached session, and returns the id of its pane.
func (s Server) NewSession(name, window string) (string, error) {
	return s.Run("new-session", "-d", "-s", name, "-n", window, "-P", "-F", "#{pane_id}")
}

// Type types a line into a pane, and presses Enter.
func (s Server) Type(pane, line string) error {
	if _, err := s.Run("send-keys", "-t", pane, "-l", line); err != nil {
		return err
	}
	_, err := s.Run("send-keys", "-t", pane, "Enter")
	return err
}

// WaitFor returns a pane's screen as soon as it shows the text.
func (s Server) WaitFor(pane, text string) (string, error) {
	deadline := time.After(time.Minute)
	for {
		screen, err := s.Run("capture-pane", "-p", "-J", "-t", pane)
		if err != nil || strings.Contains(screen, text) {
			return screen, err
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-deadline:
			return "", fmt.Errorf("pane %s never showed %q", pane, text)
		}
	}
}
