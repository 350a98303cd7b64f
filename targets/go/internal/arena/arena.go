// Package arena is the adapter: it hands an example the lent server, and prints the evidence.
package arena

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"

	"example.com/tmuxdocs/tmux"
)

// While an Example function runs, go test swaps os.Stdout for a pipe of its own.
var stdout = os.Stdout

type evidence struct {
	Schema    int    `json:"schema"`
	Artifact  string `json:"artifact"`
	Source    string `json:"source,omitempty"`
	ServerPID int    `json:"server_pid"`
	Socket    string `json:"socket_path"`
	Challenge string `json:"challenge"`
}

// Main runs a program's example. Outside the arena it gets the user's own server.
func Main(example func(tmux.Server) error) {
	if active() {
		check(lend("", example))
	} else {
		check(example(tmux.Server{}))
	}
}

// Source runs one of a test binary's examples. Outside the arena it gets a throwaway server.
func Source(name string, example func(tmux.Server) error) {
	if active() {
		check(lend(name, example))
	} else {
		check(throwaway(example))
	}
}

func active() bool {
	return os.Getenv("LIBTMUX_ARENA_DESCRIPTOR") != ""
}

func lend(source string, example func(tmux.Server) error) error {
	server := tmux.Server{Program: os.Getenv("LIBTMUX_TMUX_BIN"), Socket: os.Getenv("LIBTMUX_SOCKET_PATH")}
	record := evidence{Schema: 1, Artifact: os.Getenv("LIBTMUX_ARENA_ARTIFACT"), Source: source, Socket: server.Socket}
	if server.Program == "" || server.Socket == "" || record.Artifact == "" {
		return errors.New("the arena is active, but lent no server")
	}
	// Ask first: on a dead socket, the example's new-session would start a server.
	var err error
	if record.Challenge, err = server.Run("show-options", "-gv", "@libtmux_arena_challenge"); err != nil {
		return err
	}
	if err = example(server); err != nil {
		return err
	}
	pid, err := server.Run("display-message", "-p", "#{pid}")
	if err != nil {
		return err
	}
	if record.ServerPID, err = strconv.Atoi(pid); err != nil {
		return err
	}
	line, err := json.Marshal(record)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(stdout, "LIBTMUX_ARENA_EVIDENCE=%s\n", line)
	return err
}

func throwaway(example func(tmux.Server) error) error {
	folder, err := os.MkdirTemp("", "tmux")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	server := tmux.Server{Socket: filepath.Join(folder, "socket")}
	defer server.Run("kill-server")
	return example(server)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
