#!/bin/bash
# bare-machine.sh FOLDER [COMMAND...]: show that the committed project needs nothing of its host.
#
# FOLDER becomes a root file system that has only git, make, Python and certificates, and says that
# it is not Debian. There an unprivileged user builds 2.6.0 from a git stand-in, and tests it.
# This script itself needs root and debootstrap. Run it again on FOLDER to carry on.
#
#   COMMAND        run these in the user's clone, in place of the usual ones
#   DEBIAN_MIRROR  where Debian comes from, if not from this host's own mirror
#   SEED=1         start with copies of this machine's ccache and downloads
set -euo pipefail
project=$(dirname "$(dirname "$(readlink -f "$0")")")
root=$(realpath -m "${1:?usage: bare-machine.sh FOLDER [COMMAND...]}")
shift
home=/home/builder
from_git='export PYTORCH_SRC=file:///srv/git/pytorch.git'
from_git+='; sed -i "s/^commit = .*/commit = \"$(cat /srv/git/pin)\"/" patches/2.6.0/base.toml'
[ $# -gt 0 ] || set -- "$from_git; make apply && make build && make test-build" "make test"

ask() { PYTHONPATH=$project/tools "$project/.venv/bin/python" -c "$@"; }
"$project/scripts/torchpatch" --version >/dev/null
mirror=${DEBIAN_MIRROR:-$(ask 'from torchpatch.source import debian; print(*debian.mirrors(None)[:1])')}

if ! [ -e "$root/.bare-machine" ]; then
  if [ -n "$(ls -A "$root" 2>/dev/null)" ]; then
    echo "error: $root is not empty, and not a finished bare machine" >&2
    exit 1
  fi
  debootstrap --variant=minbase --include=ca-certificates,git,make,python3 bookworm "$root" \
    "${mirror:?set DEBIAN_MIRROR}"
  rm "$root/etc/os-release" "$root/etc/debian_version" "$root/etc/apt/sources.list"
  printf 'ID=other\nNAME="Other Linux"\n' | tee "$root/etc/os-release" >"$root/usr/lib/os-release"
  cp -L /etc/hosts /etc/resolv.conf "$root/etc/"
  cp -L /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
  chroot "$root" useradd --create-home --uid 1000 builder
  touch "$root/.bare-machine"
fi
if ! [ -s "$root/srv/git/pin" ]; then
  rm -rf "$root/srv/git"
  mkdir "$root/srv/git"
  "$project/.venv/bin/python" "$project/scripts/make_stand_in.py" \
    "$project/patches/2.6.0" "$root/srv/git" "$mirror" >"$root/srv/git/pin"
fi
if [ "${SEED:-}" = 1 ]; then
  cache=$(ask 'from torchpatch.cache import default_cache; print(default_cache())')
  mkdir -p "$root$home/.cache/torchpatch"
  cp -au "$cache/ccache" "$cache/downloads" "$root$home/.cache/torchpatch/"
fi
chown -R 1000:1000 "$root$home" "$root/srv/git"
git -C "$project" bundle create --quiet "$root/srv/torchpatch.bundle" HEAD

# This Python has no pip that would know an index, so it is told the one that ours uses.
PIP_INDEX_URL=$(ask 'from torchpatch.source import index; print(index.main_address())')
export PIP_INDEX_URL HOME=$home PATH=/usr/sbin:/usr/bin LANG=C.UTF-8
export {SSL_CERT_FILE,PIP_CERT}=/etc/ssl/certs/ca-certificates.crt
for name in $(compgen -e); do
  case ${name^^} in
    HOME | PATH | LANG | PIP_INDEX_URL | PIP_CERT | SSL_CERT_FILE | CONDA_CHANNEL_ALIAS | *_PROXY) ;;
    *) export -n "${name?}" ;;
  esac
done

# The mounts are made in a namespace of their own, and go when the command ends.
enter='mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && mount --rbind /sys "$0/sys" &&
  exec chroot --userspec=1000:1000 --groups=1000 "$0" /bin/sh -ec "$1"'
clone='cd; git -c init.defaultBranch=main init -q torchpatch; cd torchpatch; git fetch -q /srv/torchpatch.bundle
  git reset -q --hard FETCH_HEAD'
for command in "$@"; do
  echo "=== $command"
  unshare --mount sh -c "$enter" "$root" "$clone; $command"
done
echo "=== Passed on the bare machine in $root"
