# A sharded workflow, to save as .github/workflows/docs.yml. ci.md explains it.
name: docs
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version: "3.13" }
      - name: Install the arena
        run: pip install -r requirements-docs.txt
      - id: plan
        run: |
          matrix=$(arena matrix --shards 3)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  shard:
    name: shard ${{ matrix.shard }}
    needs: plan
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      SHARD: ${{ matrix.shard }}
      WORKTREES: ${{ join(matrix.worktrees, ' ') }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version: "3.13" }
      - name: Install the arena
        run: pip install -r requirements-docs.txt
      - name: Install strace # to learn what each example reads
        run: sudo apt-get update && sudo apt-get install -y strace
      - name: Install tmux
        if: contains(matrix.tools, 'tmux')
        run: sudo apt-get install -y tmux
      - name: Allow namespaces # optional: the stronger sandbox, which Ubuntu refuses by default
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install PostgreSQL
        if: contains(matrix.tools, 'postgres')
        run: sudo apt-get install -y postgresql
      - name: Install Redis
        if: contains(matrix.tools, 'redis-server')
        run: sudo apt-get install -y redis-server
      - name: Install Go # one such step for each toolchain
        if: contains(matrix.tools, 'go')
        uses: actions/setup-go@v7
        with: { go-version: stable, cache: false }
      - id: store
        uses: actions/cache/restore@v6
        with:
          path: .arena/cache
          key: arena-${{ matrix.index }}-${{ matrix.key }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: |
            arena-${{ matrix.index }}-${{ matrix.key }}-
            arena-${{ matrix.index }}-
      - name: Sync this shard's worktrees
        if: env.WORKTREES != ''
        run: |
          read -ra names <<< "$WORKTREES"
          arena sync "${names[@]}"
      - run: arena run --shard "$SHARD" --require
      - if: ${{ !cancelled() }}
        run: arena cache prune
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v6
        with:
          path: .arena/cache
          key: ${{ steps.store.outputs.cache-primary-key }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: report-${{ matrix.index }}
          path: .arena/report.json
          include-hidden-files: true
          overwrite: true

  verdict:
    needs: shard
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version: "3.13" }
      - name: Install the arena
        run: pip install -r requirements-docs.txt
      - uses: actions/download-artifact@v8
        with: { pattern: report-*, path: reports }
      - run: arena merge reports --output report.json
