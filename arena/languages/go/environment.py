"""This module declares what the Go toolchain needs from the environment."""

from arena.toolchain import Toolchain

ENVIRONMENT = Toolchain(
    locations=("GOROOT", "GOTOOLCHAIN", "GOMODCACHE", "GOENV_VERSION"),
    defaults={"GOPATH": "~/go", "GOENV": "{config}/go/env", "GOENV_ROOT": "~/.goenv"},
    # The package index trusts a source's size and modification time, and a script may start `go` unseen.
    fixed={"GODEBUG": "goindex=0"},
    caches={"GOCACHE": "go-build"},
    build_settings=(
        *("GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "GOAUTH", "GOVCS"),
        *("GOCACHE", "GOCACHEPROG", "GOTMPDIR"),
    ),
    build_inputs=(
        *("GOFLAGS", "GOEXPERIMENT", "GOWORK", "GO111MODULE", "GOFIPS140", "CGO_*"),
        *("GOOS", "GOARCH", "GOAMD64", "GOARM", "GOARM64"),
    ),
)
