#!/bin/sh
# Copies a feed from standard input to a file, and removes the file when the feed ends or falls silent.
# The line `anew` replaces the file with an empty one.
# Usage: bastion.sh PATH new|ours SECONDS_OF_SILENCE [GROUP]
path=$1 silence=$3 group=$4
if [ -d "$path" ] || { [ -e "$path" ] && [ "$2" != ours ]; }; then
  echo "$path is there already; remove it, or name another" >&2
  exit 1
fi
# shellcheck disable=SC2012 # POSIX has no stat.
inode() { ls -i "$1" 2>/dev/null | { read -r number _ && echo "$number"; }; }
ours='' new='' watchdog=''
# A later connection may have replaced the file, which is then not ours to remove.
trap '[ "$(inode "$path")" != "${ours:-none}" ] || rm -f "$path"; rm -f "$new"; kill $watchdog 2>/dev/null' EXIT
trap 'exit 1' HUP INT PIPE TERM
anew() {
  # mktemp makes it readable by its owner only.
  new=$(mktemp "$path.XXXXXX") || return
  if [ -n "$group" ] && ! { chgrp -- "$group" "$new" && chmod 640 "$new"; }; then
    echo "the feed cannot be shared with the group $group; the groups of $(id -un) there are: $(id -Gn)" >&2
    return 1
  fi
  exec 3>"$new" && ours=$(inode "$new") && mv -f "$new" "$path"
}
anew || exit 1
# sshd can take hours to notice that a connection has dropped.
(
  while before=$(ls -lin "$path"); sleep "$silence" && [ "$(ls -lin "$path")" != "$before" ]; do :; done
  rm -f "$path"
  kill $$
) </dev/null >/dev/null 2>&1 3>&- &
watchdog=$!
echo "account $(id -un)"
echo "ready $(cd "$(dirname "$path")" && pwd)/$(basename "$path")"
while IFS= read -r line; do
  if [ "$line" = anew ]; then anew; else printf '%s\n' "$line" >&3; fi || exit 1
done
