#!/bin/sh
# Lists the TCP sockets that listen, in the kernel's hex.
[ -r /proc/net/tcp ] || exit
cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | awk '$4 == "0A" { print $2 }'
echo end
