#!/usr/bin/env bash
# Builds, tests, sanitizes and benchmarks the CUDA kernels, offline and in under 8 minutes.
#
#   bench/gpu_check.sh [--wheels FOLDER]
#
# It uses $PYTHON (python3) with the torch and CuPy that it has, and installs nothing there. FOLDER
# holds wheels of the packages that it lacks. On a machine with a network, fill it with:
#
#   pip download --no-deps --only-binary=:all: --dest FOLDER \
#     array-api-compat array-api-strict execnet pybind11 pytest-benchmark pytest-xdist \
#     py-cpuinfo2 setuptools
#
# The report is $OUT/report.md, or gpu_report/report.md. The status is 0 only if every step passed.
set -uo pipefail

wheels=
if [[ $# == 2 && $1 == --wheels ]]; then
  wheels=$(cd "$2" && pwd) || exit 2
elif [[ $# != 0 ]]; then
  echo "usage: $0 [--wheels FOLDER]" >&2
  exit 2
fi

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
out=${OUT:-$root/gpu_report}
mkdir -p "$out" && out=$(cd "$out" && pwd) && cd "$root" || exit 2
python=${PYTHON:-python3}
work=$root/build/gpu_check
rm -rf "$work" && mkdir -p "$work"
export PYTHONPATH=$work/site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

ask_card() { nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null | sort -u; }
card=$(ask_card name,memory.total) || card=none
driver=$(ask_card driver_version) || driver=none
commit=$(git describe --always --dirty --abbrev=12 2>/dev/null) || commit=unknown
if capabilities=$(ask_card compute_cap); then
  export TORCH_CUDA_ARCH_LIST=$capabilities
fi

failures=0
summary=
touch "$work/details"

# Rewritten after each step, so that there is a report even if this script is killed.
write_report() {
  printf '# GPU check\n\n- Card: %s\n- Driver: %s\n- Commit: %s\n- Date: %s\n\n' \
    "$card" "$driver" "$commit" "$(date -u +%FT%TZ)"
  printf '| step | status | seconds |\n|---|---|---|\n%s' "$summary"
  cat "$work/details"
} >"$out/report.md"

# step NAME DEADLINE COMMAND...
# Deadlines count seconds from the script's start, so time that one step leaves goes to the next.
step() {
  local name=$1 start=$SECONDS limit=$(($2 > SECONDS ? $2 - SECONDS : 1)) status
  shift 2
  # On an interrupt, pytest still prints what it has so far.
  timeout --signal=INT --kill-after=5 "$limit" "$@" >"$work/log" 2>&1 </dev/null
  local code=$?
  status="FAILED (status $code)"
  ((code != 0 && SECONDS - start >= limit)) && status="OUT OF TIME"
  ((code == 0)) && status=passed || failures=$((failures + 1))
  echo "$name: $status"
  summary+="| $name | $status | $((SECONDS - start)) |"$'\n'
  printf '\n## %s: %s\n\n```\n$ %s\n%s\n```\n' "$name" "$status" "$*" "$(<"$work/log")" \
    >>"$work/details"
  write_report
}

pytest=("$python" -m pytest -q -ra --tb=short -p no:cacheprovider)
# What is not timed shares the cores with the compilation of the baselines.
in_parallel=(env OMP_NUM_THREADS=1 "${pytest[@]}" -n $((($(nproc) + 1) / 2)))

# Only this library's kernels are watched. Torch's allocator would hide overruns within its pool.
sanitize() {
  step "$1" "$2" env PYTORCH_NO_CUDA_MEMORY_CACHING=1 \
    compute-sanitizer --tool "$1" --error-exitcode 1 --kernel-name kns=alista \
    --report-api-errors no --print-limit 20 \
    "${in_parallel[@]}" tests/ops -m gpu -k "not stepwise and not gradcheck"
}

if [[ -n $wheels ]]; then
  step wheels 30 "$python" -m pip install --no-index --no-deps --target "$work/site" "$wheels"/*.whl
fi
step build 130 env ALISTA_FAST_CUDA=1 NVCC_APPEND_FLAGS=-lineinfo \
  "$python" setup.py --quiet build_ext --inplace
# Tests skip what they cannot run, so this step is the one that fails without a usable GPU.
step device 150 "$python" -c '
import sys, torch
from alista_fast._ops import native
print("Python", sys.version.split()[0], "torch", torch.__version__)
sys.exit(native.cuda_obstacle() or (None if torch.cuda.is_available() else "torch sees no GPU"))'
# Compiling the baselines takes longer than timing them, so this fills torch's cache meanwhile.
timeout 170 "${in_parallel[@]}" bench/test_standard.py bench/test_conv.py --device=cuda \
  --benchmark-disable -k "compiled and not test_forward[64" >"$work/compilation" 2>&1 &
# The other test files import packages that this machine may lack.
mapfile -t files < <(grep -rlE --include='test_*.py' '\b(backend|library)[,)]' tests | sort)
step tests 210 "${in_parallel[@]}" "${files[@]}" --continue-on-collection-errors -k "cuda or cupy"
sanitize memcheck 260
sanitize racecheck 310
wait
measure() { step "$1" "$2" "${pytest[@]}" "${@:3}" --device=cuda --benchmark-quiet; }
measure "launch settings" 335 bench/test_launch.py
measure weights 355 bench/test_weights.py -k "not highs"
measure "standard problem" 420 bench/test_standard.py -k "not eager and not test_fit"
measure convolutions 470 bench/test_conv.py -k "not [64 and not eager"

echo "Wrote $out/report.md"
((failures == 0))
