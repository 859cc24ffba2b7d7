#!/bin/sh
# Prints a command's message, if it is one line and comes with status 1.
message=$("$@" 2>&1)
status=$?
if [ "$status" -ne 1 ] || [ "$(printf '%s\n' "$message" | wc -l)" -ne 1 ]; then
  printf 'status %s: %s\n' "$status" "$message" >&2
  exit 1
fi
printf '%s\n' "$message"
