#!/usr/bin/env bash
# Usage: run.sh [TARGET|all] [SECONDS]. Fuzzes each target for that long, and fails if one finds anything.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
wanted=${1:-all} seconds=${2:-20}
cd "$root"

parsers=(answers bodies csr inventory json keys paths pem proxy)
mapfile -t verifiers < <(grep -l nodeseal-plugin-fuzz plugins/*/Cargo.toml | cut -d / -f 2)
if [[ " all ${parsers[*]} ${verifiers[*]} " != *" $wanted "* || ! $seconds =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: ./dev fuzz [TARGET] [SECONDS], with one of: all ${parsers[*]} ${verifiers[*]}" >&2
    exit 2
fi

export FUZZ_RUSTFLAGS="-Cdebug-assertions -Coverflow-checks -Cpasses=sancov-module \
-Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
-Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares"

# Runs cargo, and prints the path of each program that it built.
programs() {
    cargo "$@" --locked --message-format json-render-diagnostics | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
}

build_parsers() {
    RUSTC_WORKSPACE_WRAPPER=$root/tests/fuzz/instrument.sh \
        programs build --release --workspace --example fuzz --features targets,libfuzzer-sys/link_libfuzzer
}

# Their dependencies are small, so those are instrumented too. `--target` spares the procedural macros.
build_verifiers() {
    RUSTFLAGS=$FUZZ_RUSTFLAGS programs test --no-run --lib --manifest-path plugins/Cargo.toml \
        --profile fuzz --target host-tuple --features nodeseal-plugin-fuzz/libfuzzer \
        "${verifiers[@]/#/--package=nodeseal-plugin-}"
}

# Runs the rest of its arguments as the target $1, with the stack of one of the host's threads.
fuzz() {
    local name=$1 folder=target/fuzz/$1
    shift
    mkdir -p "$folder/corpus"
    if (cd "$folder" && ulimit -s 2048 && FUZZ_TARGET=$name timeout -s ABRT $((seconds + 120)) "$@" &>log); then
        printf '%-13s %s\n' "$name" "$(grep DONE "$folder/log" | tr -s '\t' ' ')"
    else
        tail -n 40 "$folder/log"
        echo "$name failed; the log and the input are in $folder"
        status=1
    fi
}

options=(corpus -max_total_time="$seconds" -max_len=65536 -len_control=20 -timeout=5 -rss_limit_mb=1024) status=0
for name in "${parsers[@]}"; do
    [[ $wanted == all || $wanted == "$name" ]] || continue
    host=${host:-$(build_parsers)}
    fuzz "$name" "$host" "${options[@]}"
done
for name in "${verifiers[@]}"; do
    [[ $wanted == all || $wanted == "$name" ]] || continue
    plugins=${plugins:-$(build_verifiers)}
    program=$(grep "/nodeseal_plugin_${name//-/_}-" <<<"$plugins")
    FUZZ_OPTIONS=${options[*]} fuzz "$name" "$program" --exact fuzz --nocapture --test-threads 1
done
exit $status
