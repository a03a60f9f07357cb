#!/busybox sh
# Process 1 of the initramfs. It mounts the disk and the host's folders, and hands over to systemd.
set -e
/busybox mkdir -p /bin /dev /proc /root
/busybox mount -t proc proc /proc
/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done
mount -t ext4 -o nobarrier /dev/vda /root
while read -r tag path; do
  mkdir -p "/root$path"
  mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose "$tag" "/root$path"
done </shares

cp /root/opt/node/node /root/usr/local/bin/node
units=/root/etc/systemd/system
cp /agent.service $units
mkdir -p $units/graphical.target.wants /root/etc/docker
ln -s ../agent.service $units/graphical.target.wants
# Docker's socket starts it when it is needed. There is no network to give it.
rm -f $units/multi-user.target.wants/docker.service $units/multi-user.target.wants/containerd.service
echo '{ "bridge": "none", "iptables": false }' >/root/etc/docker/daemon.json
echo '127.0.0.1 localhost vm' >/root/etc/hosts
echo vm >/root/etc/hostname
umount /proc /dev
exec /busybox switch_root /root /lib/systemd/systemd
