#!/usr/bin/env bash
# Stands in for rustc on workspace crates only, so that the dependencies which are built stay in use.
# shellcheck disable=SC2086
exec "$@" $FUZZ_RUSTFLAGS
