"""This package parses BUILD.toml, site.toml and arena.toml into frozen values. Loading them runs nothing."""
