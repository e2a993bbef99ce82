# Gates a pull request: its tests and targets must pass, and so must each `fail_on` under `[diff]`.
# It needs no variable, secret or write access, so it also works for a pull request from a fork.
name: balance

on: pull_request

permissions:
  contents: read

jobs:
  balance:
    name: balance
    runs-on: ubuntu-latest
    defaults:
      run:
        # The model's folder.
        working-directory: "."
    steps:
      # This checks out the pull request as merged. The merge's first parent, HEAD^1, is the base.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          # Fetches the merge's Git LFS files. `rulesim diff` downloads the base's as it reads them.
          lfs: true
          # If the model reads a submodule, add `submodules: recursive` and set `fetch-depth: 0`.
          # A private submodule also needs a token, which a pull request from a fork does not get.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      # rulesim is not on PyPI, so `rulesim new` put a copy of its source in this repository.
      # To upgrade, name a newer source archive or wheel here, or a `git+https://` address.
      - name: Install rulesim
        run: python -m pip install "$GITHUB_WORKSPACE/.github/rulesim.zip"
      - name: What the change does
        run: |
          scenario=scenario.toml
          if [ ! -f "$scenario" ]; then
            echo "There is no $scenario. Put its new name in the workflow." | tee -a "$GITHUB_STEP_SUMMARY"
            exit 1
          fi
          in_base=$(git ls-tree --name-only HEAD^1 -- "$scenario")
          moved_from=$(git -c core.quotePath=false diff --name-status --find-renames --diff-filter=R HEAD^1 HEAD |
            new="$(git rev-parse --show-prefix)$scenario" awk -F '\t' '$3 == ENVIRON["new"] { print $2 }')
          if [ -n "$in_base" ]; then
            versions=("$scenario" --rev HEAD^1)
          elif [ -n "$moved_from" ]; then
            git worktree add --detach "$RUNNER_TEMP/base" HEAD^1
            versions=("$RUNNER_TEMP/base/$moved_from" "$scenario")
          else
            echo "Nothing was compared: the base has no $scenario in this folder, and git sees no rename." >> "$GITHUB_STEP_SUMMARY"
            rulesim check .
            exit
          fi
          code=0
          rulesim diff "${versions[@]}" --report "$RUNNER_TEMP/balance.md" || code=$?
          cat "$RUNNER_TEMP/balance.md" >> "$GITHUB_STEP_SUMMARY" || true
          exit "$code"
      - name: Tests and targets
        if: ${{ !cancelled() }}
        run: |
          code=0
          rulesim test 2> "$RUNNER_TEMP/errors.txt" || code=$?
          cat "$RUNNER_TEMP/errors.txt" >&2
          # A new model may have no tests or targets yet.
          grep -qx 'error.*: there are no tests here' "$RUNNER_TEMP/errors.txt" || exit "$code"
