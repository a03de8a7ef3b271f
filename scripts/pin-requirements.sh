#!/bin/sh
# pin-requirements.sh [NAME...]: write requirements/NAME.txt, with hashes, from NAME.in.
# A package keeps its release until NAME.in rules that out. Run `make help` once beforehand.
set -eu
root=$(dirname "$(dirname "$(readlink -f "$0")")")
cd "$root/tools/torchpatch/requirements"
[ $# -gt 0 ] || set -- *.in
for name in "$@"; do
  name=${name%.in}
  # A line `# options: ...` in NAME.in replaces the default ones below.
  options=$(sed -n 's/^# options: //p' "$name.in")
  # shellcheck disable=SC2086
  "$root/.venv/bin/uv" pip compile --quiet --universal --generate-hashes --no-header --no-annotate \
    ${options:---python-version 3.11} "$name.in" -o "$name.txt"
done
