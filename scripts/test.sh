#!/usr/bin/env bash
# Installs what Warpfold needs, builds it, and runs every test and check, or
# only the steps that the arguments name.

source "$(dirname "$0")/common.sh"

all_steps=(lit gtest pytest fuzz format tidy ruff mypy wheel)
steps=("${@:-${all_steps[@]}}")
for step in "${steps[@]}"; do
  [[ " ${all_steps[*]} " == *" $step "* ]] ||
    die "no step '$step'; there are ${all_steps[*]}"
done

find_sources() {
  find bench include lib provider runtime test tools -name "$1" -print0
}

# A step that runs tests leaves JUnit reports in $reports.

step_lit() {
  local lit
  lit=$(sed -n 's/^WARPFOLD_LIT:FILEPATH=//p' "$build/CMakeCache.txt")
  "$lit" -sv --no-progress-bar --xunit-xml-output "$reports/lit.xml" "$build/test"
}

step_gtest() {
  local binary status=0
  for binary in "$build"/bin/warpfold-*-tests; do
    "$binary" --gtest_brief=1 "--gtest_output=xml:$reports/" || status=1
  done
  return $status
}

step_pytest() {
  python -m pytest -q --numprocesses "$(nproc)" --junitxml "$reports/pytest.xml"
}

# A fixed number of runs from a fixed seed. scripts/fuzz.sh does the long ones.
run_fuzzer() {
  local folder=$reports/$1
  python test/fuzz/seeds.py "$1" "$folder/corpus" &&
    test/fuzz/run.sh "$build" "$1" "$folder" -seed=1 "-runs=$2" &>"$folder/log" ||
    { tail -n 100 "$folder/log" && false; }
}

step_fuzz() {
  local status=0
  cmake --build "$build" --parallel "$(nproc)" --target warpfold-fuzzers || return
  run_fuzzer pipeline 0 &
  run_fuzzer npy 20000 || status=1
  run_fuzzer wfm 3000 || status=1
  run_fuzzer onnx 1000 || status=1
  wait $! || status=1
  return $status
}

step_format() {
  { find_sources '*.cpp' && find_sources '*.h' && find examples -name '*.c*' -print0; } |
    xargs -0 "clang-format$clang_suffix" --dry-run --Werror
}

step_tidy() {
  local unbuilt='^$'
  [[ -e $build/lib/libwarpfold-onnxruntime.so ]] || unbuilt=^provider/
  find_sources '*.cpp' | tr '\0' '\n' | grep -v "$unbuilt" |
    python scripts/join_sources.py "$build" "$reports" >"$reports/files" &&
    xargs -a "$reports/files" -d '\n' -n 1 -P "$(nproc)" "clang-tidy$clang_suffix" \
      --quiet --config-file=.clang-tidy -p "$reports"
}

step_ruff() {
  ruff check && ruff format --check
}

step_mypy() {
  mypy
}

step_wheel() {
  local folder status=0
  folder=$(mktemp -d)
  build_wheel "$folder" &&
    pip install -q --no-deps --target "$folder/site" "$folder"/*.whl &&
    PYTHONPATH='' python scripts/check_wheel.py "$folder"/*.whl "$folder/site" ||
    status=1
  rm -rf "$folder"
  return $status
}

install_all test
build_targets all

results=$build/test-results
rm -rf "$results"
for step in "${steps[@]}"; do
  echo "== $step"
  reports=$results/$step
  mkdir -p "$reports"
  SECONDS=0
  "step_$step" || touch "$reports/failed"
  echo "== $step took $SECONDS s"
done
python scripts/count_results.py "$results"
