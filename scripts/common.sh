# Shared by the scripts beside it.
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

die() {
  echo "$*" >&2
  exit 2
}

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  else
    command -v sudo >/dev/null || die "This needs root, and there is no sudo: $*"
    sudo "$@"
  fi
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

# pip_setting PYTHON NAME: print the value that `pip install` would use, from a variable or from pip.conf.
pip_setting() {
  local settings section
  settings=$("$1" -m pip config list 2>/dev/null)
  for section in :env: install global; do
    if sed -n "s/^$section\.$2='\(.*\)'$/\1/p" <<<"$settings" | grep .; then return; fi
  done
}

# use_pip_settings PYTHON: export pip's index and certificates for uv, which reads none of pip's settings.
use_pip_settings() {
  local index certificate
  index=$(pip_setting "$1" index-url)
  if [ -n "$index" ]; then export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index}; fi
  certificate=$(pip_setting "$1" cert)
  certificate=${certificate:-${REQUESTS_CA_BUNDLE:-${CURL_CA_BUNDLE-}}}
  certificate=${certificate/#\~/$HOME}
  if [ -f "$certificate" ]; then
    # pip trusts the system's store as well, and uv only what these two variables name.
    export SSL_CERT_FILE=$certificate
    if [ -d /etc/ssl/certs ]; then export SSL_CERT_DIR=${SSL_CERT_DIR:-/etc/ssl/certs}; fi
  elif [ -d "$certificate" ]; then
    export SSL_CERT_DIR=$certificate
  fi
  export UV_SYSTEM_CERTS=${UV_SYSTEM_CERTS:-1}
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
  use_pip_settings "$tools/bin/python"
  [ -x "$folder/bin/python" ] || "$tools/bin/uv" venv --quiet --clear --python "$tools/bin/python" "$folder"
  "$tools/bin/uv" pip install --quiet --compile-bytecode --python "$folder/bin/python" "$@"
}
