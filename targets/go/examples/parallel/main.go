// Run a job in each of three windows at once, and wait for them all.
package main

import (
	"errors"
	"fmt"
	"sync"

	"example.com/tmuxdocs/internal/arena"
	"example.com/tmuxdocs/tmux"
)

func main() { arena.Main(run) }

func run(server tmux.Server) error {
	if _, err := server.NewSession("jobs", "main"); err != nil {
		return err
	}
	names := []string{"lint", "test", "docs"}
	failures := make([]error, len(names))
	var jobs sync.WaitGroup
	for i, name := range names {
		jobs.Add(1)
		go func() {
			defer jobs.Done()
			failures[i] = job(server, name)
		}()
	}
	jobs.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	fmt.Println(len(names), "jobs finished")
	return nil
}

func job(server tmux.Server, name string) error {
	pane, err := server.Run("new-window", "-d", "-t", "jobs:", "-n", name, "-P", "-F", "#{pane_id}")
	if err != nil {
		return err
	}
	if err := server.Type(pane, fmt.Sprintf(`true; echo "%s exited with $?"`, name)); err != nil {
		return err
	}
	_, err = server.WaitFor(pane, name+" exited with 0")
	return err
}
