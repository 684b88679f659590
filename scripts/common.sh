# Shared by the scripts beside it.
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

die() {
  echo "$*" >&2
  exit 2
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# apt_install PACKAGE...: install those that are missing.
apt_install() {
  local package missing=()
  command -v apt-get >/dev/null || die "This needs $*, and can install them only with apt."
  for package; do
    dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
  done
  [ ${#missing[@]} = 0 ] && return
  echo "Installing ${missing[*]}" >&2
  # One unreachable third-party source must not stop an install from the others.
  as_root apt-get update -qq >&2 || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# venv_with FOLDER ARGUMENT...: create a virtual environment, and run `uv pip install ARGUMENT...` in it.
venv_with() {
  local folder=$1 tools=$ROOT/.tools/uv python
  shift
  for python in python3 python3.14 python3.13 python3.12 python3.11 none; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
  done
  [ "$python" != none ] || die "envdoctor needs Python 3.11 or later on the PATH."
  if [ ! -x "$tools/bin/uv" ]; then
    "$python" -m venv "$tools" >&2 || die "This Python cannot make a virtual environment. On Debian, install python3-venv."
    "$tools/bin/python" -m pip install --quiet --disable-pip-version-check uv >&2
  fi
  # uv reads none of pip's settings.
  local index=${PIP_INDEX_URL:-$("$tools/bin/python" -m pip config get global.index-url 2>/dev/null || true)}
  if [ -n "$index" ]; then export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index}; fi
  [ -x "$folder/bin/python" ] || "$tools/bin/uv" venv --quiet --clear --python "$tools/bin/python" "$folder"
  "$tools/bin/uv" pip install --quiet --compile-bytecode --python "$folder/bin/python" "$@"
}
