#!/usr/bin/env bash
# Runs the tests with a Windows Python under Wine. Arguments go to pytest.
# It needs Debian's wine, wine64 and binutils-mingw-w64-x86-64, which root gets here, and micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
home="${RULESIM_WINE:-$PWD/.wine}"

if ! command -v wine >/dev/null || ! command -v x86_64-w64-mingw32-ld >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends wine wine64 binutils-mingw-w64-x86-64
fi

export WINEPREFIX="$home/prefix" WINEARCH=win64 WINEDEBUG=-all LANG=C.UTF-8
# Microsoft's own C runtime, and no debugger window.
export WINEDLLOVERRIDES='ucrtbase=n,b;wbemprox=d;winedbg.exe=d'
export WINEPATH="Z:$home/python;Z:$home/python/Library/bin"

if [ ! -e "$home/ready" ] || [ pyproject.toml -nt "$home/ready" ]; then
    rm -rf "$home/python"
    mkdir -p "$home"
    # Below 3.13, Dask's Windows clock spins under Wine.
    CONDA_OVERRIDE_WIN=10 micromamba create -y -p "$home/python" --platform win-64 \
        -c conda-forge python=3.13
    .venv/bin/pip install --quiet uv
    .venv/bin/uv pip install --quiet --python-platform x86_64-pc-windows-msvc --python-version 3.13 \
        --only-binary :all: --target "$home/python/Lib/site-packages" -r pyproject.toml \
        --extra all --extra dev
    wineboot -i
    wine winecfg -v win10
    # pydantic's core wants one function that Wine 8 lacks.
    printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' \
        > "$home/prng.def"
    echo | x86_64-w64-mingw32-as -o "$home/empty.o"
    x86_64-w64-mingw32-ld -shared -e 0 "$home/empty.o" "$home/prng.def" \
        -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
    touch "$home/ready"
fi

# As an editable install does, so that Pygments finds the lexer.
packages="$home/python/Lib/site-packages"
rm -rf "$packages"/rulesim-*.dist-info
cp -r .venv/lib/python*/site-packages/rulesim-*.dist-info "$packages"
echo "Z:$PWD" > "$packages/rulesim.pth"
# Wine gives a program no usable streams unless they are pipes.
wine "$home/python/python.exe" -m pytest "$@" </dev/null 2>&1 | cat
