/**
 * Runs in the guest, under any POSIX shell and with its built-ins alone, once for each command. Its arguments are the
 * command's tag, and `entered` if an engine started it. The request comes as fields on stdin, ahead of the command's
 * own input (see request.ts). Marks on stdout and stderr tell where the command's output begins and ends, and how it
 * ended (see marked-output.ts).
 */
export const COMMAND_SCRIPT: string = `
s3cfs_tag=$1
exec 3>&1 4>&2 2>/dev/null

outlast() { trap : HUP INT QUIT TERM USR1 USR2 ALRM; }

# The command may have left a full pipe non-blocking.
mark() {
  until printf '\\377%s %s\\n' "$s3cfs_tag" "$*" >&3; do :; done
  until printf '\\377%s %s\\n' "$s3cfs_tag" "$*" >&4; do :; done
}

field() {
  s3cfs_field=
  while IFS= read -r s3cfs_line || exit 1; do
    s3cfs_field=$s3cfs_field\${s3cfs_line#?}
    case $s3cfs_line in =*) return ;; esac
    s3cfs_field="$s3cfs_field
"
  done
}

run() {
  s3cfs_shell=/bin/sh
  IFS=:
  for s3cfs_folder in $PATH; do
    [ -x "$s3cfs_folder/bash" ] && s3cfs_shell=$s3cfs_folder/bash && break
  done
  unset IFS
  set --
  while field; do
    case $s3cfs_field in
      d*) s3cfs_cwd=\${s3cfs_field#?} ;;
      e*) command export "\${s3cfs_field#?}" ;;
      a*) set -- "$@" "\${s3cfs_field#?}" ;;
      f*) ulimit -f "\${s3cfs_field#?}" ;;
      p*) ulimit -u "\${s3cfs_field#?}" || ulimit -p "\${s3cfs_field#?}" ;;
      s) set -- "$@" "$s3cfs_shell" ;;
      *) break ;;
    esac
  done
  export S3CFS_COMMAND="$s3cfs_tag"
  umask 022
  mark start
  if ! cd "$s3cfs_cwd"; then
    s3cfs_fault="No such file or directory"
    [ -e "$s3cfs_cwd" ] && s3cfs_fault="Not a directory"
    [ -d "$s3cfs_cwd" ] && s3cfs_fault="Permission denied"
    printf "bash: cannot run in '%s': %s\\n" "$s3cfs_cwd" "$s3cfs_fault" >&4
    exit 1
  fi
  unset OLDPWD
  case $1 in
    */*) ;;
    *) command -v -- "$1" || { printf '%s: command not found\\n' "$1" >&4; exit 127; } ;;
  esac
  exec "$@" >&3 2>&4 3>&- 4>&-
}

# A shell says something when a signal ends its child, which tells that from an exit code above 128.
outlast
said=$(exec 2>&1; outlast; (run) >/dev/null 2>&1; echo ":$?")
code=\${said##*:}
case $said in
  *[!0-9]) exit 1 ;;
  :* | "") signal= ;;
  *) signal=$(kill -l "$code") ;;
esac
[ -n "$code" ] && mark end $$ "$code" "$signal"

# An engine closes the pipes when this script exits, and what the command left running would die of SIGPIPE.
holds_pipes() {
  for process in /proc/[0-9]*; do
    [ "$process" = /proc/$$ ] && continue
    for fd in "$process/fd/1" "$process/fd/2"; do
      [ "$fd" -ef /proc/$$/fd/3 ] || [ "$fd" -ef /proc/$$/fd/4 ] && return 0
    done
  done
  return 1
}
while [ "$2" = entered ] && holds_pipes; do sleep 1; [ $? -ne 127 ] || break; done
`;
