#!/usr/bin/env bash
# make-venv.sh FOLDER: a virtual environment of the Python in .python-version, whichever python3 is the default.
set -euo pipefail
folder=$1
version=$(<"$(dirname "$0")/.python-version")

# Debian's Python lacks ensurepip, and so cannot make an environment, until python3-venv is installed.
suits() { "$1" -c "import ensurepip, sys; sys.exit(not sys.version.startswith('$version.'))" 2>/dev/null; }

if suits "$folder/bin/python"; then
    exit
elif suits "python$version"; then
    python=python$version
else
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    if ! command -v uv >/dev/null; then
        python3 -m venv "$scratch"
        "$scratch/bin/pip" install --quiet uv
        PATH=$scratch/bin:$PATH
    fi
    uv python install --no-bin "$version"
    python=$(uv python find --system --managed-python "$version")
fi
"$python" -m venv --clear "$folder"
