#!/bin/sh
# Prints the writes among the last $2 bytes of the audit log $1, without the routine ones and without their bodies.
head -c 1 "$1" >/dev/null || exit
tail -c "$2" "$1" |
  grep -E '"verb":"(create|update|patch|delete)"' |
  grep -vE '"stage":"RequestReceived"|"subresource":"(status|token)"|"resource":"(leases|events|pods|secrets|endpoints|endpointslices|[a-z]*reviews)"' |
  sed -E 's/"(request|response)Object":.*"requestReceivedTimestamp"/"requestReceivedTimestamp"/' |
  tail -n 100000
echo
echo end
