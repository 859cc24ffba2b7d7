#!/usr/bin/env bash
# Builds a fuzzer with all that it reaches instrumented, and runs it. Its corpus
# and its findings stay in build-fuzz/runs.
#
#   fuzz.sh npy|wfm|onnx|pipeline [SECONDS [libFuzzer's flags]]

source "$(dirname "$0")/common.sh"

fuzzer=${1:-} seconds=${2:-1200}
[[ $fuzzer =~ ^(npy|wfm|onnx|pipeline)$ && $seconds =~ ^[0-9]+$ ]] ||
  die "usage: $0 npy|wfm|onnx|pipeline [SECONDS [libFuzzer's flags]]"

install_all test
# Its seeds are compiled modules.
[[ $fuzzer != wfm ]] || build_targets WarpfoldCompiler
cmake --preset fuzz --log-level=WARNING "${cmake_options[@]}"
cmake --build build-fuzz --parallel "$(nproc)" --target "warpfold-fuzz-$fuzzer"

folder=build-fuzz/runs/$fuzzer
python test/fuzz/seeds.py "$fuzzer" "$folder/corpus" --many
test/fuzz/run.sh build-fuzz "$fuzzer" "$folder" "-max_total_time=$seconds" "${@:3}"
