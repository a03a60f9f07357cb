/**
 * Runs on the host, as the leader of a process group, for as long as the sandbox does.
 * Arguments: a count, that many words of the command that kills the sandbox, and then the command that starts it.
 * Descriptor 3 is the FIFO `hold`, which no guest can reach. A line on it, or the end of its last writer, gives the
 * sandbox three seconds to end by itself. The file `guard.done` says that the command that kills it has run.
 */
export const GUARD_SCRIPT: string = `
start() { shift $(($1 + 1)); exec "$@"; }
finish() {
  left=$1; shift; given=$#
  for word; do [ "$left" -gt 0 ] && set -- "$@" "$word"; left=$((left - 1)); done
  shift "$given"
  [ $# -eq 0 ] || "$@" </dev/null >/dev/null 2>&1
  true >"$0.done"
  kill -s KILL 0
}
{ read -r _ <&3; exec 3<&-; sleep 3; finish "$@"; } &
exec 3<&-
(start "$@")
finish "$@"
`;
