# Process 1 of a pod. It reaps orphans, and ends the pod at the time that the supervisor keeps moving on (keep.ts).

trap exit TERM
until=$(($(date +%s) + 600))
while :; do
  read -r time 2>/dev/null </var/lib/s3cfs/keep-until && until=$time
  # A guest may kill `date` or `sleep`, which must not end the pod.
  ! [ "$(date +%s)" -ge "$until" ] 2>/dev/null || exit 0
  sleep 2
done
