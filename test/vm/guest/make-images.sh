#!/usr/bin/env bash
# Makes the images `busybox` and `git` from the VM's own programs.
set -euo pipefail
cd "$(mktemp -d)"
chmod 755 .
mkdir bin etc
cp /bin/busybox bin
for name in $(busybox --list); do [ -e "bin/$name" ] || ln -s busybox "bin/$name"; done
tar -c . | docker import - busybox

# Busybox's own shell would take its own setpriv and whoami.
rm bin/sh
cp /bin/dash bin/sh
programs=(/usr/bin/git /usr/bin/setpriv /usr/bin/whoami)
cp --parents --dereference "${programs[@]}" $(ldd "${programs[@]}" | grep -o '/lib[^ :]*' | sort -u) .
tar -c . | docker import - git
