# Usage: commits.sh [setup]. Commits for good, with each step's number as the message.
set -eu

run=$(date +%s%N)
note() {
  echo "$run $1 $2 $(date +%s%3N)" >progress.draft
  mv progress.draft progress
}

if [ "${1-}" = setup ]; then
  git init -q --template= -b main
  git config core.logAllRefUpdates false
  git config maintenance.auto false
  git commit -q --allow-empty -m 0
  note 0 0
  exit
fi

# What a git that was killed has left.
find .git \( -name '*.lock' -o -name 'tmp_*' -o -name '.tmp-*' -o -name '*.new' \) -delete
first=$(git log -1 --format=%s)
note "$first" "$first"
step=$first
while :; do
  step=$((step + 1))
  echo "$run $step" >"file-$((step % 5))"
  git add file-*
  git commit -q -m $step
  note "$first" $step
  # Older history goes, so that a check costs the same at any step.
  if [ $((step % 15)) = 0 ]; then
    git update-ref HEAD "$(git commit-tree -m $step 'HEAD^{tree}')"
    git repack -adqn
    git prune
  fi
  sleep 0.1
done
