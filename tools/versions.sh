#!/usr/bin/env bash
# Runs the tests with the lowest versions that pyproject.toml allows, on the oldest Python; and with
# the newest of everything, on the newest. Arguments go to pytest. It needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
home="${RULESIM_VERSIONS:-$PWD/.versions}"
.venv/bin/pip install --quiet uv

for end in ${ENDS:-lowest newest}; do
    python=$([ "$end" = lowest ] && echo python=3.11 || echo python)
    [ -e "$home/$end" ] || micromamba create -y -p "$home/$end" -c conda-forge "$python"
    install=(.venv/bin/uv pip install --quiet --python "$home/$end/bin/python" --only-binary :all:)
    if [ "$end" = lowest ]; then
        "${install[@]}" --resolution lowest-direct -r pyproject.toml --extra all
    fi
    # What is there already stays, so only the tests' own tools are at their newest.
    "${install[@]}" -r pyproject.toml --extra all --extra dev
    .venv/bin/uv pip install --quiet --python "$home/$end/bin/python" --no-deps -e .
    "$home/$end/bin/python" --version
    "$home/$end/bin/python" -m pytest "$@"
done
