#!/bin/sh
# The real df, except that the node's disk-free file overrides the available KiB of `df -Pk`.
set -eu

free=/run/quorate-lab/disk-free
case $* in
'-Pk '* | '-kP '* | '-P -k '* | '-k -P '*)
  if [ -e "$free" ]; then
    report=$(command -p df "$@")
    printf '%s\n' "$report" | awk -v free="$(cat "$free")" 'NR > 1 { $4 = free } { print }'
    exit
  fi
  ;;
esac
command -p df "$@"
