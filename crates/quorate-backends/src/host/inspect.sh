#!/bin/sh
# Answers one question about a control-plane node, and changes nothing. $1 is the question.
question=$1
shift
case $question in
sockets) sockets ;;
processes) processes ;;
# How the control plane is started here, apart from manifests. The arguments are units.
launches)
  units "$@"
  own=$(readlink /proc/self/ns/uts)
  for process in $(control_plane_processes); do
    if ! theirs=$(readlink "$process/ns/uts"); then
      [ "$(id -u)" = 0 ] || ! grep -qsE '^(etcd|kube-apiserver)$' "$process/comm" || echo "denied $process"
    # A pod that is not on the host's network has a host name of its own, and is no part of this control plane.
    elif [ "$theirs" = "$own" ]; then
      root=$process/root
      [ "$(stat -Lc %d:%i "$root")" != "$(stat -Lc %d:%i /)" ] || root=
      variables=$(tr '\0' '\n' <"$process/environ" | grep ^ETCD | grep -v -e PASSWORD -e USER | encoded)
      echo "process $(encoded <"$process/cmdline") $variables $root"
    fi
  done
  ;;
unit)
  echo "text $(systemctl cat "$1" | encoded)"
  echo "version $(etcd --version 2>/dev/null | sed -n 's/^etcd Version: //p' | head -n 1)"
  ;;
manifests)
  denied "$1/." || static_pods "$1"
  ;;
files)
  for file in "$@"; do
    if [ -r "$file" ]; then echo "file $(encoded <"$file") $file"; else denied "$file"; fi
  done
  ;;
# The client certificates that kubeadm renews in an upgrade. admin.conf's key stays here.
clients)
  sed -n 's/^ *client-certificate-data: */certificate /p' "$1/admin.conf" 2>/dev/null
  kubelet=$1/pki/apiserver-kubelet-client.crt
  [ ! -r "$kubelet" ] || echo "certificate $(encoded <"$kubelet")"
  ;;
# A run's process keeps a shared lock on its folder. One that was killed lets go of it a moment later.
locked)
  flock -w 2 -E 75 "$1" true 2>/dev/null
  case $? in
  0) echo "locked no" ;;
  75) echo "locked yes" ;;
  esac
  ;;
# The names of the keys are looked for here, so that the keys stay here.
mentions)
  file=$1
  shift
  for name in "$@"; do
    ! grep -qwF -e "$name" "$file" || echo "mentions $name"
  done
  ;;
# The arguments are a way to run etcdutl or etcdctl.
tool)
  export ETCDCTL_API=3
  "$@" version 2>&1 </dev/null | awk 'NR <= 100 { print "said " $0 }'
  "$@" snapshot restore --help 2>&1 </dev/null | grep -oE -e '--(bump-revision|initial-cluster-token)' | sed 's/^/flag /'
  ;;
programs)
  for program in "$@"; do
    ! command -v "$program" >/dev/null || echo "program $program"
  done
  ;;
# The arguments are kubeadm's folder, the run's token, etcd's data folder and its unit, if it has those.
state)
  folder=$1 token=$2 data=$3 unit=$4
  echo "hostname $(uname -n)"
  processes
  sockets
  if [ -n "$unit" ]; then
    systemctl show "$unit" -p MainPID | sed -n 's/^MainPID=/service /p'
    ! systemctl is-enabled "$unit" >/dev/null 2>&1 || echo enabled
  fi
  ! systemctl is-active kubelet >/dev/null 2>&1 || echo kubelet
  for file in "$folder"/manifests/*; do echo "manifest ${file##*/}"; done
  for file in "$folder/$token"/* "$data/$token"/*; do [ ! -e "$file" ] || echo "mark ${file##*/}"; done
  [ ! -f "$folder/$token/holder" ] || echo "holder $(head -n 1 "$folder/$token/holder")"
  for run in "$folder"/quorate-*; do
    [ ! -d "$run" ] || [ -e "$run/done" ] || echo "open ${run##*/}"
    [ ! -f "$run/revision" ] || echo "revision $(cat "$run/revision") ${run##*/}"
  done
  [ ! -d "$data" ] || echo data
  [ ! -f "$data/member/snap/db" ] || echo "database $(wc -c <"$data/member/snap/db")"
  while [ -n "$data" ] && [ ! -d "$data" ]; do data=$(dirname "$data"); done
  [ -z "$data" ] || df -Pk "$data" | awk '$4 ~ /^[0-9]+$/ && $5 ~ /%$/ { print "free " $4 }'
  read -r _ memory _ </proc/meminfo && echo "memory $memory"
  echo "cores $(nproc)"
  ;;
esac
echo end
