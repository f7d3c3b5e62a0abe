#!/bin/sh
# Joins stdin and stdout to the Unix socket $1, with whatever the node has for that.
if command -v socat >/dev/null; then
  exec socat -t 0 - "UNIX-CONNECT:$1"
elif perl -MIO::Socket::UNIX -e 1 2>/dev/null; then
  # shellcheck disable=SC2016
  exec perl -MIO::Socket::UNIX -e '
    $far = IO::Socket::UNIX->new(Peer => shift) or die "$!$/";
    vec($both, $_, 1) = 1 for 0, fileno $far;
    while (select($ready = $both, undef, undef, undef) > 0) {
      ($from, $to) = vec($ready, 0, 1) ? (*STDIN, $far) : ($far, *STDOUT);
      sysread($from, $bytes, 65536) or exit;
      substr($bytes, 0, syswrite($to, $bytes) || exit, "") while length $bytes;
    }' "$1"
fi
echo "it has neither socat nor perl" >&2
