/**
 * The first process in a sandbox. Arguments: `confined` or `host`, the prefix of all tags, and the shared folder.
 * It reads one request a line, `ID VERB ARGUMENTS`, and answers `ID RESULT` unless the id is `-`. When its input ends,
 * it kills every guest. In a confined sandbox it finds and signals processes with built-ins alone, so that this works
 * in an image that has only `sh`, and when no further process can be started.
 *
 * The processes of one tag can be spared, which makes them helpers (the relay): no request counts or signals those.
 *
 * A command's tag is in its environment. On Linux it is also its limit on file locks, which the kernel ignores, and
 * which a child inherits even if it clears its environment and leaves its session.
 */
export const SUPERVISOR_SCRIPT: string = `
place=$1 prefix=$2 shared=$3 kept= helpers= limits= setsid= ps=
exec 6>&2 2>/dev/null
[ "$place" = host ] && [ ! -r /proc/self/limits ] && ps=yes
if [ -n "$BASH_VERSION" ]; then
  # What the server itself inherited open would pass through to every guest. 255 is this script.
  for fd in /dev/fd/*; do
    case \${fd##*/} in [0126] | 255 | *[!0-9]*) ;; *) eval "exec \${fd##*/}>&-" ;; esac
  done
  # With job control a child keeps SIGINT, and has a process group of its own where there is no setsid.
  set -m
  setsid=$(command -v setsid)
  [ -z "$ps" ] && ulimit -S -x "$prefix" && ulimit -S -x hard && limits=yes
  [ "$place" = host ] && [ -z "$limits" ] && ps=yes
fi

# Sets parent and session. Fails for a process that is gone or has only to be reaped, and for a thread of the kernel's.
examine() {
  stat=
  while IFS= read -r line; do stat=$line; done <"/proc/$1/stat"
  set -- \${stat##*) }
  parent=$2 session=$4
  of_kernel=; [ $# -gt 20 ] && [ $(($7 & 2097152)) -ne 0 ] && of_kernel=yes
  [ $# -gt 20 ] && [ -z "$of_kernel" ] && [ "$1" != X ] && { [ "$1" != Z ] || [ "\${18}" -gt 1 ]; }
}
examine $$; home=$session

has_tag() {
  [ -n "$limits" ] && while IFS= read -r line; do
    case $line in "Max file locks"*" $2"*) return 0 ;; esac
  done <"/proc/$1/limits"
  while IFS= read -r line || [ -n "$line" ]; do
    case $line in *"S3CFS_COMMAND=$2"*) return 0 ;; esac
  done <"/proc/$1/environ"
  return 1
}

# Each of these sets found to the processes whose tag begins with $1, with their sessions and descendants.
# One that has ended since the listing may have left a child that is not in it, which sets doubt.
trace_confined() {
  found=" " sessions=" " others=
  for pid in /proc/[0-9]*; do
    pid=\${pid#/proc/}
    case $pid in 1 | $$ | $PPID) continue ;; esac
    case $helpers in *" $pid "*) continue ;; esac
    examine "$pid" || { [ -n "$of_kernel" ] || doubt=yes; continue; }
    if [ "$1" = "$prefix" ] || has_tag "$pid" "$1"; then
      found="$found$pid "
      case $session in 0 | "$home") ;; *) sessions="$sessions$session " ;; esac
    else
      others="$others $pid:$parent:$session"
    fi
  done
  while :; do
    rest= before=$found
    for other in $others; do
      pid=\${other%%:*} parent=\${other#*:} session=\${other##*:}
      case $found in *" \${parent%:*} "*) found="$found$pid "; continue ;; esac
      case $sessions in *" $session "*) found="$found$pid " ;; *) rest="$rest $other" ;; esac
    done
    others=$rest
    [ "$found" = "$before" ] && break
  done
}
trace_limits() {
  found=" "
  set -- "$1" /proc/[0-9]*; tag=$1; shift
  for pid in $(grep -ls "^Max file locks  *$tag" $(printf '%s/limits ' "$@")); do
    pid=\${pid#/proc/}; pid=\${pid%/limits}
    examine "$pid" && found="$found$pid "
  done
  # On a busy host some process has always ended, so those that are new are followed until none gets away unseen.
  unset seen; rounds=50
  while [ $((rounds -= 1)) -gt 0 ]; do
    for pid; do seen[\${pid#/proc/}]=yes; done
    set -- /proc/[0-9]*; missed=
    for pid; do
      pid=\${pid#/proc/}
      [ -n "\${seen[$pid]}" ] && continue
      has_tag "$pid" "$tag" && examine "$pid" && found="$found$pid " && continue
      examine "$pid" || [ -n "$of_kernel" ] || missed=yes
    done
    [ -z "$missed" ] && return
  done
  doubt=yes
}
trace_ps() {
  found=" $(ps axeww -o pid= -o ppid= -o pgid= -o state= -o command= | awk -v tag="$1" '
    $4 ~ /^Z/ { next }
    { parent[$1] = $2; group[$1] = $3 }
    index($0, "S3CFS_COMMAND=" tag) { found[$1]; groups[$3] }
    END {
      do {
        grown = 0
        for (pid in parent) {
          if (!(pid in found) && (parent[pid] in found || group[pid] in groups)) { found[pid]; grown = 1 }
        }
      } while (grown)
      for (pid in found) printf "%s ", pid
    }')"
}
trace() {
  # A shorter tag would match processes that are nobody's guests.
  [ \${#1} -ge 9 ] || { found=" "; return; }
  if [ "$place" = confined ]; then trace_confined "$1"; elif [ -n "$ps" ]; then trace_ps "$1"; else trace_limits "$1"; fi
}

# Leaves in found what is not among the pids given, and in result how many those are.
except() {
  spared=" $* " rest= result=0
  for pid in $found; do
    case $spared in *" $pid "*) ;; *) rest="$rest $pid" result=$((result + 1)) ;; esac
  done
  found=$rest
}

# As except, for a tag. Where doubt remains, it does not say none.
count() {
  wanted=$1; shift
  for _ in 1 2 3 4 5 6 7 8; do
    doubt=; trace "$wanted"; except "$@"
    [ "$result" -eq 0 ] && [ -n "$doubt" ] || return
  done
  result=1
}

# Signals every guest but the spawned ones.
sweep() {
  trace "$prefix"; all=$found spawned=
  for tag in $kept; do trace "$tag"; spawned="$spawned $found"; done
  found=$all; except $spawned
  [ "$result" -eq 0 ] || kill -s "$1" $found
}

clear_out() {
  tries=100
  while sweep KILL; [ "$result" -gt 0 ] && [ $((tries -= 1)) -gt 0 ]; do :; done
}

# Kills guests that have met a limit: all but the spawned ones, or all. They are held first, since a bomb outruns a list.
purge() {
  [ "$place" = confined ] || return
  if [ -z "$kept" ] || [ "$1" = all ]; then kill -s KILL -- -1; clear_out; result=1; return; fi
  kill -s STOP -- -1
  sweep KILL; killed=$result
  kill -s CONT -- -1
  clear_out; result=$killed
}

# Each of these adds up what a limit counts, for a sandbox that has no cgroup.
threads() {
  for pid in /proc/[0-9]*; do
    case \${pid#/proc/} in 1 | $$) continue ;; esac
    stat=
    while IFS= read -r line; do stat=$line; done <"$pid/stat"
    set -- \${stat##*) }
    result=$((result + \${18:-0}))
  done
}
pages() {
  for pid in /proc/[0-9]*; do
    read -r _ resident of_files _ <"$pid/statm" && result=$((result + resident - of_files))
  done
}

# Adds up the blocks of files on disk that are removed but still open. It needs stat, and does without if there is none.
removed() {
  seen=" $(stat -c %d /dev/shm) "
  for file in $(for pid in /proc/[0-9]*; do printf '%s ' "$pid"/fd/*; done | xargs stat -Lc %h:%d:%i:%b); do
    case $file in 0:*) file=\${file#0:} ;; *) continue ;; esac
    case $seen in *" \${file%%:*} "* | *" \${file%:*} "*) continue ;; esac
    seen="$seen\${file%:*} " result=$((result + \${file##*:}))
  done
}

launch() {
  [ -n "$limits" ] && ulimit -S -x "$1"
  { S3CFS_COMMAND=$1 $setsid /bin/sh "$shared/command" "$1" <&3 >&4 2>&5 3<&- 4>&- 5>&- & } \\
    3<"$shared/$2.in" 4>"$shared/$2.out" 5>"$shared/$2.err" && disown && result=1
  [ -n "$limits" ] && ulimit -S -x hard
}

resize() {
  trace "$1"
  for pid in $found; do
    [ -c "/proc/$pid/fd/0" ] && (stty cols "$2" rows "$3" <"/proc/$pid/fd/0") && break
  done
}

# In a confined sandbox every process counts as a guest, and is killed in the end. So it must begin with none.
found=" "
[ "$place" = confined ] && trace "$prefix"
if [ "$found" != " " ]; then
  echo "it can see processes that are not its own, so it needs a PID namespace to itself" >&6
  exit 1
fi
exec 6>&-

while read -r id verb first more; do
  result=0
  case $verb in
    run) launch "$first" "$more" ;;
    count) count "$first" $more ;;
    signal) trace "$first"; except; [ "$result" -eq 0 ] || kill -s "$more" $found ;;
    keep) kept="$kept $first" ;;
    release) found=$kept; except "$first"; kept=$found ;;
    sweep) sweep "$first" ;;
    orphaned) helpers=; clear_out ;;
    spare) helpers=; trace "$first"; helpers=$found ;;
    unspare) helpers= ;;
    purge) purge "$first" ;;
    threads | pages | removed) "$verb" ;;
    resize) resize "$first" $more ;;
    exit) break ;;
  esac
  [ "$id" = - ] || echo "$id $result"
done
kept=
clear_out
`;
