#!/bin/bash
# Joins stdin and stdout to port $2 of $1. Unlike ssh's own forwarding, it says why a connection failed.
# A silent host would hold one of sshd's ten sessions for minutes.
(sleep 4 && kill $$) >/dev/null 2>&1 &
exec 3<>"/dev/tcp/$1/$2"
opened=$?
kill $!
[ "$opened" = 0 ] || exit
echo connected
cat <&3 &
exec >&-
cat >&3
kill $!
