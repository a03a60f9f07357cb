# Process 1 of a microVM, in an initramfs that has busybox. /settings has what the server has chosen.

export PATH=/bin
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
. /settings
set -e
trap 'echo "s3cfs: the machine could not be set up"; reboot -f' EXIT

mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup /sys/fs/cgroup
for module in /modules/*; do [ ! -e "$module" ] || insmod "$module" || true; done

# The disk is the guests' `/`. Its sticky bit keeps them from moving what is root's.
n=0; until [ -b /dev/vda ] || [ $((n += 1)) = 200 ]; do sleep 0.05; done
[ -b /dev/vda ] && grep -qw ext4 /proc/filesystems || { echo "s3cfs: the kernel has not loaded virtio_blk and ext4"; false; }
mount -t ext4 -o nosuid,nodev,discard,noinit_itable /dev/vda /root || { echo "s3cfs: the disk is damaged"; false; }
chmod 1777 /root
mkdir -p /root/proc /root/dev /root/etc /root/run/s3cfs /root/var/lib/s3cfs /root/var/tmp
chown "$user:$user" /root/var/lib/s3cfs
chmod 1777 /root/var/tmp

share() { mkdir -p "$2"; mount -t 9p -o ro,nosuid,nodev,trans=virtio,version=9p2000.L,msize=512000,cache=loose "$1" "$2"; }
hide() { mount -t tmpfs -o ro none "$1"; }
share own /root/run/s3cfs
mount --bind /root/run/s3cfs/etc /root/etc
show_folders

mount -t proc proc /root/proc
mkdir -p /dev/pts /dev/shm
mount --bind /dev /root/dev
mount -t devpts -o ptmxmode=666 devpts /root/dev/pts
mount -t tmpfs -o nosuid,nodev,size="$shared_memory" shm /root/dev/shm
for link in fd:fd stdin:fd/0 stdout:fd/1 stderr:fd/2; do ln -sf "/proc/self/${link#*:}" "/dev/${link%:*}"; done

hostname sandbox
ip link set lo up
echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
echo 0 >/proc/sys/user/max_user_namespaces || true
if [ -n "$has_network" ]; then
  ip address add 10.0.2.15/24 dev eth0
  ip link set eth0 up
  ip route add default via 10.0.2.2
fi

guests=/sys/fs/cgroup/guests
echo +memory +pids +cpu >/sys/fs/cgroup/cgroup.subtree_control
mkdir $guests
echo "$memory" >$guests/memory.max
echo "$processes" >$guests/pids.max
echo "$cpu" >$guests/cpu.max

# After a clean shutdown the disk holds all that programs wrote, so to a server it is still the same run.
[ -e /root/var/clean ] || cat /proc/sys/kernel/random/uuid >/root/var/boot
rm -f /root/var/clean /root/var/lib/s3cfs/boot
ln -s /var/boot /root/var/lib/s3cfs/boot
sync
set +e

shell() {
  env -i PATH="$path" HOME=/home/user USER=user LOGNAME=user /bin/chroot /root \
    /run/s3cfs/busybox start-stop-daemon -S -p /nonexistent -c "$user:$user" -a /bin/sh 2>&1 \
    3>$guests/cgroup.procs 4<>$guests/cgroup.freeze 5<$guests/cgroup.events 6<$guests/memory.events 7<$guests/pids.events
  echo "$mark-"
}

# A port carries one shell after another, each between two marks. A write to it waits for a client, and a read ends with one.
serve() {
  exec <>"$1" >&0
  while echo "$mark"; do
    mkfifo "$2"
    shell <"$2" | dd bs=32k &
    dd bs=32k >"$2" || cat >/dev/null
    kill $!
    rm "$2"
  done
}
ulimit -n 65536
mkdir /busy
for port in /dev/vport*; do serve "$port" "/busy/${port##*/}" 2>/dev/null & done

echo "s3cfs: ready"

# It ends once no server is connected and no supervisor runs. The first server gets a minute to come.
idle=-120
while [ $idle -lt 3 ]; do
  sleep 0.5
  set -- /busy/*
  if [ -e "$1" ] || pidof s3cfs >/dev/null; then idle=0; else idle=$((idle + 1)); fi
done
kill -KILL -1
sync
: >/root/var/clean
mount -o remount,ro /root || sync
reboot -f
