#!/bin/sh
# Answers the `dmypy run -- ARGUMENTS` of PyTorch's adapter with plain mypy, which leaves no
# daemon behind and keeps its cache between runs. The adapter takes silence for success, so a
# run that did not check everything is reported in the one form that it reads as a failure.
shift 2
printed=$(python3 -m mypy "$@" 2>&1)
printf '%s\n' "$printed"
case $printed in
  *"Success: no issues found"* | *" (checked "*) ;;
  *) printf 'mypy:1: error: INTERNAL ERROR %s\n' "$(printf %s "$printed" | tail -n 3 | tr '\n' ' ')" >&2 ;;
esac
