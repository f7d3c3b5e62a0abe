#!/bin/bash
# Joins stdin and stdout to port $2 of $1. Unlike ssh's own forwarding, it says why a connection failed.
exec 3<>"/dev/tcp/$1/$2" || exit
echo connected
cat <&3 &
exec >&-
cat >&3
kill $!
