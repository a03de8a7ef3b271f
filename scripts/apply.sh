#!/bin/sh
# apply.sh [--series DIR] [TREE]: put a series on a git checkout, from any folder.
exec "$(dirname "$(readlink -f "$0")")/torchpatch" apply "$@"
