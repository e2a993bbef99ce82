#!/usr/bin/env bash
# Tries the grammar, the extension and the language server in real editors, and checks the workflows.
# It needs micromamba and Chromium.
set -euo pipefail
cd "$(dirname "$0")/.."
export EDITORS="${EDITORS:-$PWD/.editors}"

if [ ! -e "$EDITORS/ready" ]; then
    micromamba create -y -p "$EDITORS" -c conda-forge nvim code-server actionlint
    PATH="$EDITORS/bin:$PATH" npm install --silent --prefix "$EDITORS" \
        vscode-textmate vscode-oniguruma @vscode/vsce
    touch "$EDITORS/ready"
fi
export PATH="$EDITORS/bin:$EDITORS/node_modules/.bin:$PATH"

rm -rf "$EDITORS/extension"
cp -r grammar/vscode "$EDITORS/extension"
(
    cd "$EDITORS/extension"
    npm install --silent
    vsce package --allow-missing-repository --skip-license --out ../rulesim.vsix >/dev/null
)

actionlint .github/workflows/*.yml rules/starter/balance.yml
.venv/bin/pytest tests/editor/check_editors.py "$@"
