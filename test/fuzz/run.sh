#!/usr/bin/env bash
# Runs a fuzzer that has been built. What it learns and finds stays in FOLDER.
#
#   run.sh BUILD npy|wfm|onnx|pipeline FOLDER [libFuzzer's flags]

set -euo pipefail
build=$1 fuzzer=$2 folder=$3
shift 3

# The packaged MLIR is not instrumented.
export ASAN_OPTIONS=allow_user_poisoning=0:detect_container_overflow=0
export UBSAN_OPTIONS=print_stacktrace=1
case $fuzzer in
  npy) flags=(-max_len=1024 -timeout=10 "-dict=$(dirname "$0")/npy.dict") ;;
  wfm) flags=(-max_len=200000 -timeout=10) ;;
  onnx) flags=(-max_len=4096 -timeout=30) ;;
  pipeline) flags=(-max_len=512 -timeout=600) ;;
esac
exec "$build/bin/warpfold-fuzz-$fuzzer" "${flags[@]}" -rss_limit_mb=4096 \
  -print_final_stats=1 "-artifact_prefix=$folder/" "$@" "$folder/corpus"
