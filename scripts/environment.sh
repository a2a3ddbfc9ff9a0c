# Sourced by the other scripts. Sets $root and $python: the checkout, and the interpreter of a
# virtual environment in which it is installed. Set ROVEDIST_PYTHON to use one of your own.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=${ROVEDIST_PYTHON:-$root/.venv/bin/python}

# ready [dev]: install what is missing, with the tools for development if asked.
ready() {
    [ -z "${ROVEDIST_PYTHON:-}" ] || return 0
    local stamp="$root/.venv/installed${1:+-$1}"
    cmp -s "$root/pyproject.toml" "$stamp" && return 0
    if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "rovedist needs python3 to be Python 3.11 or later." >&2
        return 1
    fi
    echo "Installing rovedist in $root/.venv; this takes a few minutes, once." >&2
    [ -x "$root/.venv/bin/pip" ] || python3 -m venv "$root/.venv"
    "$python" -m pip install --quiet --editable "$root${1:+[$1]}" >&2
    cp "$root/pyproject.toml" "$stamp"
    cp "$root/pyproject.toml" "$root/.venv/installed"
}
