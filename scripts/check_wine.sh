#!/usr/bin/env bash
# Run the main job with Windows' Python under Wine, on a Debian machine that has uv and micromamba.
# Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

tools="${XDG_CACHE_HOME:-$HOME/.cache}/capsule-wine"
export WINEPREFIX="$tools/prefix" WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=" LC_ALL=C.UTF-8
python="$WINEPREFIX/drive_c/Python 3.11"

if ! command -v wine >/dev/null || ! command -v x86_64-w64-mingw32-ld >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    wine wine64 binutils-mingw-w64-x86-64 >/dev/null
fi

if [ ! -e "$tools/installed" ]; then
  rm -rf "$tools"
  mkdir -p "$tools"
  wineboot --init 2>/dev/null
  wine winecfg -v win10 2>/dev/null
  micromamba create -y -q -p "$tools/conda" --platform win-64 -c conda-forge python=3.11
  mv "$tools/conda" "$python"
  # Extensions built with Rust get random bytes from a library that Wine 8 lacks.
  printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$tools/random.def"
  x86_64-w64-mingw32-ld --shared --entry 0 -o "$python/bcryptprimitives.dll" "$tools/random.def"
  touch "$tools/installed"
fi

# The target is made anew, so that no module of an earlier version stays.
rm -rf "$python/Lib/site-packages"
uv pip install --quiet --python-platform x86_64-pc-windows-msvc --python-version 3.11 \
  --target "$python/Lib/site-packages" --reinstall-package capsule-evidence ".[all]" pytest pytest-timeout

run_job() {
  # A process that a failing test has left would hold the pipe open.
  trap 'wineserver --kill || :' EXIT
  # Microsoft's C library, which comes with this Python, goes before Wine's: that one fails NumPy and file locks.
  env -i PATH=/usr/bin:/bin HOME="$tools" WINEPREFIX="$WINEPREFIX" WINEDEBUG=-all LC_ALL=C.UTF-8 \
    WINEDLLOVERRIDES=ucrtbase=n,b wine "$python/python.exe" -P -m pytest -p no:cacheprovider scripts/windows_job.py "$@" 2>&1
}
# Python under Wine cannot use a file or a socket as a standard stream, so it gets pipes.
: | (run_job "$@") | cat
