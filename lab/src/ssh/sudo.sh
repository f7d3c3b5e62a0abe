#!/bin/sh
# Stands in for sudo. Root of a nested user namespace may read its creator's files, whatever their mode.
set -eu

while [ $# -gt 0 ]; do
  case $1 in
  -n) shift ;;
  --)
    shift
    break
    ;;
  -*)
    echo "sudo: the lab's stand-in supports only -n and --, not $1" >&2
    exit 1
    ;;
  *) break ;;
  esac
done

if [ $# -eq 0 ]; then
  echo "usage: sudo [-n] [--] command" >&2
  exit 1
fi
if [ -e /run/quorate-lab/no-sudo ]; then
  echo "sudo: a password is required" >&2
  exit 1
fi
exec unshare --map-root-user -- "$@"
