# shellcheck shell=bash
# Sourced by the other scripts. Moves to the top of the source tree.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
root=$PWD

step() {
  printf '\n== %s\n' "$*"
}

# Builds for this machine's GPUs, or for the H100 where there is none, which is quicker than for all.
# usage: build DIRECTORY [CONFIGURE_ARGUMENT...]
build() {
  local directory=$1
  shift
  if [[ -e config.status ]]; then
    echo "This tree is configured in place, so it cannot also be built in $directory. Run make distclean first." >&2
    exit 1
  fi
  [[ -x configure ]] || autoreconf --install
  mkdir -p "$directory"
  (cd "$directory" && "$root/configure" --quiet --with-cuda-archs=native "$@")
  make -C "$directory" --silent --no-print-directory -j"$(nproc)"
}

build_sanitized() {
  build build-sanitized --without-cuda CFLAGS="-O2 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
}

python_tools_install() {
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  .venv/bin/pip install --quiet --no-compile --requirement tests/requirements.txt
  [[ -x .venv/bin/promtool && -x .venv/bin/nginx ]] || servers_unpack
}

# For the dashboard's tests, which report a skip without it. Ubuntu has Chromium only as a snap, so there Playwright fetches its own.
browser_install() {
  command -v chromium-headless-shell >/dev/null || .venv/bin/playwright install --with-deps --only-shell chromium ||
    echo "Chromium could not be installed, so the dashboard's tests will be skipped." >&2
}

# Only unpacked, since installing Prometheus or nginx would start it. Newer distributions have a package for promtool alone.
servers_unpack() (
  cd "$(mktemp -d)" || exit
  trap 'rm -r "$PWD"' EXIT
  local lists=(-o Dir::State::Lists="$PWD" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
  mkdir partial
  apt-get "${lists[@]}" update -qq
  apt-get "${lists[@]}" download -qq promtool 2>/dev/null || apt-get "${lists[@]}" download -qq prometheus
  apt-get "${lists[@]}" download -qq nginx
  for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
  cp unpacked/usr/bin/promtool "$root/.venv/bin/"
  # Ubuntu 22.04's package has no program, and its nginx is too old for the test, which reports a skip.
  [[ ! -e unpacked/usr/sbin/nginx ]] || cp unpacked/usr/sbin/nginx "$root/.venv/bin/"
)

# usage: tests_run BUILD_DIRECTORY DEVICE [PYTEST_ARGUMENT...]
tests_run() {
  local directory=$1 device=$2
  shift 2
  make -C "$directory" --silent --no-print-directory -j"$(nproc)" unit-tests gpusolve-worker-faulty
  GPUSOLVE_DEVICE=$device "$directory/unit-tests"
  PATH=$PATH:$root/.venv/bin GPUSOLVE_BUILD=$root/$directory .venv/bin/pytest --quiet --numprocesses 2 --dist worksteal --device "$device" "$@"
}
