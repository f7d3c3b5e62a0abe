#!/bin/sh
# Copies a feed from standard input to the file that is named. The line `anew` replaces that file with an empty one.
path=$1
if [ -e "$path" ] && [ "$2" != ours ]; then
  echo "$path is there already; remove it, or name another" >&2
  exit 1
fi
anew() {
  new=$(mktemp "$path.XXXXXX") || return
  chmod 644 "$new" && exec 3>"$new" && mv -f "$new" "$path" && return
  rm -f "$new"
  return 1
}
anew || exit 1
echo "ready $(cd "$(dirname "$path")" && pwd)/$(basename "$path")"
while IFS= read -r line; do
  if [ "$line" = anew ]; then anew; else printf '%s\n' "$line" >&3; fi || exit 1
done
