# Sent to the stdin of a machine's `sh`, inside braces so that all of it is read at once. The lines before it set
# `folder` and `version`, perhaps `lent`, `locate` or `destroys`, and export the visit and the runtime's variables.

say() { printf '\ns3cfs-%s %s\n' says "$*"; }
fail() { say "{\"reason\":\"$1\",\"cure\":\"$2\"}"; exit 1; }

# A home folder may be the workspace's, so a machine that is not shared has these instead.
own_folder() {
  base=/var/lib/s3cfs
  [ ! -w $base ] || return 0
  for base in /var/tmp/.s3cfs /tmp/.s3cfs; do [ ! -O $base ] || return 0; done
  for base in /var/lib/s3cfs /var/tmp/.s3cfs /tmp/.s3cfs; do ! mkdir $base 2>/dev/null || return 0; done
}

# Links `s3cfs` to the folder of a runtime that was lent or sent, with its loader and libraries.
use_runtime() {
  [ -x "$1/s3cfs" ] && ln -sfn "$1" lib && { [ ! -e "$1/s3cfs-0" ] || ln -sf "$1/s3cfs-0" s3cfs-0; } && ln -sf "$1/s3cfs" s3cfs
}

# A version manager's shim would not work under another name, so each is asked where it really is.
use_own_runtime() {
  for name in node bun; do
    path=$("$name" -e 'if (parseInt(process.versions.node) >= 20) console.log(process.execPath)' 2>/dev/null </dev/null)
    [ ! -x "$path" ] || { rm -f s3cfs-0 lib; ln -sf "$path" s3cfs; return; }
  done
}

start() {
  [ -x s3cfs ] && [ -s s3cfs-1.cjs ] || return 0
  S3CFS_START="./s3cfs ./s3cfs-1.cjs"
  [ ! -e s3cfs-0 ] || { S3CFS_START="./s3cfs ./s3cfs-0 ./s3cfs-1.cjs"; export LD_LIBRARY_PATH="$PWD/lib"; }
  export S3CFS_START S3CFS_BASE="$base"
  exec $S3CFS_START
}

# Arguments: a file, how many bytes will come for it, and what decodes them. The server's next line proves that they all did.
take() {
  mkdir -p "${1%/*}" && say next && head -c "$2" | eval "$3" >"$1.$$" && say next && read -r _ && chmod 700 "$1.$$" && { sync "$1.$$" || :; } && mv -f "$1.$$" "$1" && return
  rm -f "$1.$$"
  fail "a program could not be written to it" "it needs room on its disk, and head, base64, chmod and mv"
}

case $folder in
  -) own_folder ;;
  "") base=${XDG_DATA_HOME:-$HOME/.local/share}/s3cfs/machines ;;
  /*) base=$folder ;;
  *) base=$HOME/${folder#"~/"} ;;
esac
[ -z "$locate" ] || { say "folder $base"; exit; }
[ -z "$destroys" ] || [ -e "$base/$destroys" ] || { say '"done"'; exit; }
programs=$base/programs/$version
[ -d "$programs" ] || (umask 077 && mkdir -p "$programs")
cd "$programs" || fail "its folder for checkouts cannot be made" "give a \`folder\` that its user may write to"

[ -x s3cfs ] || use_runtime "${lent:-/nonexistent}" || use_own_runtime
start
say "wants $([ -s s3cfs-1.cjs ] || echo program) $([ -x s3cfs ] || echo runtime) $(gzip -V >/dev/null 2>&1 || gzip </dev/null >/dev/null 2>&1 && echo gzip) $(uname -sm)"
while read -r line; do eval "$line"; done
exit
