#!/usr/bin/env bash
# Stops unless every program that is named is there, and says at once how to get all that are not.
set -euo pipefail
declare -A debian=(
  [java]=default-jre-headless [mvn]=maven [nginx]=nginx-light [python3.11]=python3.11-venv
  [unshare]=util-linux [nsenter]=util-linux [ip]=iproute2 [mkfs.ext4]=e2fsprogs
)

status=0
for program in "$@"; do
  # Debian keeps nginx off a user's PATH.
  PATH=$PATH:/usr/sbin command -v "$program" >/dev/null && continue
  if [ "$program" = micromamba ]; then
    echo "This needs micromamba on the PATH: see its documentation for how to install it." >&2
  else
    echo "This needs $program on the PATH. On Debian: apt-get install ${debian[$program]:-$program}" >&2
  fi
  status=2
done
exit $status
