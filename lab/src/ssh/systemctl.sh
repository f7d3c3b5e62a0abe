#!/bin/sh
# Stands in for systemctl: hands its arguments to the lab and prints the reply.
set -eu

call=/run/quorate-lab/systemd/$$
trap 'rm -f "$call" "$call.reply"' EXIT
printf '%s\n' "$(id -u)" "$@" >"$call"
# Renamed, so that the lab never reads half of it.
mv "$call" "$call.request"
until [ -e "$call.reply" ]; do sleep 0.05; done

{
  read -r code
  while IFS= read -r line; do
    case $line in
    1*) printf '%s\n' "${line#1}" ;;
    *) printf '%s\n' "${line#2}" >&2 ;;
    esac
  done
} <"$call.reply"
exit "$code"
