#!/usr/bin/env bash
# Usage: scripts/confine.sh DURATION COMMAND...
#
# The tests kill, pause and hog. This runs them in a PID namespace, where no signal reaches another process and nothing
# outlives the run, under a cap on memory, processes and time. It names each of these that the host does not allow.
set -euo pipefail

MEMORY_BYTES=$((12 << 30))
TMPFS_BYTES=$((8 << 30))
MAX_TASKS=8192

duration=$1
shift
wrappers=()
cgroups=()
tmpfs=

notice() { echo "confine: $1" >&2; }

# A child of this process's own cgroup, in the version 1 hierarchy of a controller.
make_cgroup() {
  local controller=$1 file=${2-} limit=${3-} folder
  folder=/sys/fs/cgroup/$controller$(sed -n -E "s/^[0-9]+:([^:]*,)?$controller(,[^:]*)?://p" /proc/self/cgroup 2>/dev/null)
  [ -e "$folder/tasks" ] && [ -w "$folder" ] && folder=$(mktemp -d "$folder/s3cfs-tests-XXXXXX") || return 1
  cgroups+=("$folder")
  # The tests of another user look into it.
  chmod 755 "$folder"
  [ -z "$file" ] || echo "$limit" >"$folder/$file"
}

clean_up() {
  [ -z "$tmpfs" ] || rmdir "$tmpfs"
  # Sandboxes that were killed with the run leave their own cgroups inside ours.
  for folder in ${cgroups[@]+"${cgroups[@]}"}; do
    for _ in {1..50}; do
      # A frozen process dies only once it is thawed.
      find "${cgroups[@]}" -name freezer.state -exec tee {} + <<<THAWED >/dev/null 2>&1 || true
      find "$folder" -depth -type d -exec rmdir {} + 2>/dev/null && break
      sleep 0.1
    done
  done
}
trap clean_up EXIT

scope=(systemd-run --quiet --scope -p Delegate=yes -p "MemoryMax=$MEMORY_BYTES" -p "TasksMax=$MAX_TASKS")
namespace=(unshare --pid --fork --kill-child --mount-proc)
if [ "$EUID" -ne 0 ]; then
  scope+=(--user)
  namespace+=(--map-current-user)
fi

if make_cgroup memory memory.limit_in_bytes $MEMORY_BYTES; then
  make_cgroup pids pids.max $MAX_TASKS || notice "this host allows no cap on processes"
  # These cap nothing. Sandboxes make their own inside them.
  for controller in freezer cpu; do make_cgroup $controller || true; done
elif "${scope[@]}" true 2>/dev/null; then
  wrappers+=("${scope[@]}")
else
  notice "this host allows no cap on memory or processes"
fi

if command -v timeout >/dev/null; then
  # In the foreground, Ctrl-C reaches the command.
  wrappers+=(timeout --foreground --verbose --signal KILL "$duration")
else
  notice "this host has no 'timeout', so there is no cap on time"
fi

if "${namespace[@]}" true 2>/dev/null; then
  # Process 1 must reap orphans, which bash does while it waits.
  wrappers+=("${namespace[@]}" bash -c '"$@"; exit' init)
  # Temporary files in memory spare the tests their flushes, and go with the namespace. Only root may mount.
  if [ "$EUID" -eq 0 ] && [ "$(awk '/^MemAvailable/ { print $2 }' /proc/meminfo)" -gt $((MEMORY_BYTES >> 10)) ]; then
    export S3CFS_TEST_DISK=${TMPDIR:-/tmp}
    tmpfs=$(mktemp -d "$S3CFS_TEST_DISK/s3cfs-XXXXXX")
    wrappers+=(sh -c 'mount -t tmpfs -o "size=$0" tmpfs "$1" && export TMPDIR="$1" && shift && exec "$@"' $TMPFS_BYTES "$tmpfs")
  fi
else
  notice "this host allows no PID namespace"
fi

(
  for folder in ${cgroups[@]+"${cgroups[@]}"}; do echo 0 >"$folder/cgroup.procs"; done
  exec ${wrappers[@]+"${wrappers[@]}"} "$@"
)
