#!/bin/bash
# Runs inside the sandbox of real-bash.ts. Each folder of /runs has a script, and the /workspace and /tmp that it gets.
seconds=$1
ulimit -v $((2 << 20)) -f $((256 << 10)) -c 0
umask 022

for run in /runs/*; do
  mv "$run/workspace" "$run/tmp" /
  IFS= read -rd '' script <"$run/script"
  # Into a pipe, since a script that opens /dev/stdout would empty a file.
  {
    cd /workspace || exit
    unset OLDPWD
    SHLVL=0 timeout -s KILL "$seconds" bash -c "$script" </dev/null 2>>"$run/stderr" &
    wait $!
    echo $? >"$run/status"
    # What the script left running is in the process group of its timeout.
    kill -KILL -- -$!
  } 2>/dev/null | head -c 16M >"$run/stdout"
  [[ -w /workspace && -w /tmp ]] || chmod u+rwx /workspace /tmp
  mv /workspace /tmp "$run"
done
exit 0
