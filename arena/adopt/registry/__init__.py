"""This package converts libtmux.org's artifact registry into BUILD files.

`probe` has node run the registry, and `pins` asks git where its checkouts came from. `commands` makes its
commands portable, and `sharing` chooses those that become prepare steps. `build_file` writes the tables, and
`convert` does the whole import.

Explained as `import`: How `arena import` turns libtmux.org's registry into BUILD files.

`arena import FILE` writes a `targets/<slug>/BUILD.toml` for each slug of a registry, and `dodo.py` and
`site.toml` as `init` does. No file that you have edited is replaced. The module exports `arenaWorktree(slug)`
and `ARTIFACTS`, a list of `{slug, artifact, runs, tools, sources?, prepare(build), run(build)}`.

The site's other lists come over too. They are looked for in the registry, the modules beside it and those
that they import:

- `checkoutFor(slug)`: `quoted_path`.
- `KNOWN_DRIFT`: `[[known_drift]]`, with its reason.
- `NOT_IN_THE_ARENA`: `[[exempt]]`, with its code, why and gate.
- `LANG_TO_PORT`: `languages` in a new site.toml.

Importing runs the site's code, though none of the commands that it returns. `build` is a temporary directory.
Writes through `node:fs` to any other place are recorded and not made, and `prepare()` and `run()` may start
no program. That guards against accidents and is no sandbox.

It needs node 20.6 or later. Where node cannot strip TypeScript's types, the arena does. Decorators and a
`namespace` with values are not supported. Each thing in the registry becomes what follows its colon:

- a command that several artifacts of a worktree repeat: a prepare step, after the steps that preceded it.
- the other commands: `build`, in order.
- a repeated command after an artifact's own, or in an order that others reverse: stays in `build`, with a
  note.
- `build`: `{{build}}`; or `{{shared}}`, for an artifact whose steps use it, or whose build tool keeps
  dependencies there.
- cargo, make, cmake, ninja, dotnet, MSBuild or Maven: the same, after `arena touch`.
- a test file that may start further servers: `own_servers = true`, for every artifact.
- a repeated command that uses `build`, where artifacts would overwrite each other's output: stays in `build`,
  with a note.
- `arenaWorktree(slug)`: `path`, relative to the project.
- absolute paths into a worktree, the project or the home directory: `{{worktree}}`, `{{here}}`, `$HOME`.
- a text file that `prepare()` writes: a command that writes it, with a note.
- a built file whose content `run()` passes on: `sh -c` with `$(cat …)`, which drops trailing line breaks,
  with a note.
- a command made from the architecture, the platform or a variable; any other absolute path: this machine's
  value, with a note.
- an unknown key of an entry: left out, with a note.

Anything else is printed as "not carried over", entry by entry, and the exit status is 1. Such an entry is
written with a `TODO` comment and a `run` that fails, so it cannot pass until you finish it.

The registry does not say what its commands make. If that is not in a `.gitignore`, list it in the step's
`outputs`, or the first pass is not stored.

The BUILD files name the checkouts on your machine. For CI, `--pin` writes each one's `git`, `ref` and
`quoted_ref` in place of its path: then run `arena lock`, and commit `targets/` and `worktrees.lock`. A pin
has only what you have pushed, and the import says if a checkout holds more.

The import also names the examples that could drop their adapter and be witnessed: whole programs whose
adapter is in another file, such as a test. That is a reading of their text, which a run confirms.
"""
