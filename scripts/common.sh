# shellcheck shell=bash
# Sourced by the other scripts. Moves to the top of the source tree.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
root=$PWD

step() {
  printf '\n== %s\n' "$*"
}

# The compute capabilities of this machine's GPUs, or the H100's where there is none: one is quicker to build than all.
local_cuda_archs() {
  local found
  found=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -E '^[0-9.]+$' | sort -un | paste -sd,) || true
  echo "${found:-90}"
}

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
  (cd "$directory" && "$root/configure" --quiet --with-cuda-archs="$(local_cuda_archs)" "$@")
  make -C "$directory" --silent --no-print-directory -j"$(nproc)"
}

python_tools_install() {
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  .venv/bin/pip install --quiet --no-compile --requirement tests/requirements.txt
  [[ -x .venv/bin/promtool ]] || promtool_install
}

# Only unpacked, since installing Prometheus would start its server. Newer distributions have a package for the tool alone.
promtool_install() (
  cd "$(mktemp -d)" || exit
  trap 'rm -r "$PWD"' EXIT
  local lists=(-o Dir::State::Lists="$PWD" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
  mkdir partial
  apt-get "${lists[@]}" update -qq
  apt-get "${lists[@]}" download -qq promtool 2>/dev/null || apt-get "${lists[@]}" download -qq prometheus
  dpkg-deb --extract prom*.deb unpacked
  cp unpacked/usr/bin/promtool "$root/.venv/bin/"
)

# usage: tests_run BUILD_DIRECTORY DEVICE [PYTEST_ARGUMENT...]
tests_run() {
  local directory=$1 device=$2
  shift 2
  make -C "$directory" --silent --no-print-directory -j"$(nproc)" unit-tests gpusolve-worker-faulty
  GPUSOLVE_DEVICE=$device "$directory/unit-tests"
  GPUSOLVE_BUILD=$root/$directory .venv/bin/pytest --quiet --numprocesses 2 --dist worksteal --device "$device" "$@"
}
