# Sourced by the scripts beside it.
# shellcheck shell=bash disable=SC2034
set -euo pipefail

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ingot
venv=$cache/venv
# Where tools/setup puts conda-forge's packages. Once it exists, everything comes from there.
toolchain=$cache/toolchain
PATH=$toolchain/bin:$PATH

uses_conda() { [[ -d $toolchain/conda-meta ]]; }
say() { echo "$*" >&2; }
die() {
    say "error: $*"
    exit 2
}

# Conda's shell functions hide its programs from scripts, and name them in these variables.
find_conda() {
    local name
    for name in micromamba mamba "${MAMBA_EXE:-}" conda "${CONDA_EXE:-}"; do
        command -v "$name" && return
    done
    return 1
}
