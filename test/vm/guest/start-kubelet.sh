#!/usr/bin/env bash
# Makes the VM a node. /opt/cluster has the kubelet's configuration and the images.
set -euo pipefail
modprobe -a virtio_net overlay veth
card=$(basename /sys/bus/virtio/drivers/virtio_net/virtio*/net/*)
# There is no default route, here or in a pod, so a cluster address leads nowhere.
busybox ip address add 10.0.2.15/24 dev "$card"
busybox ip link set "$card" up

mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/pods.conflist <<END
{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{ "type": "ptp", "ipam": { "type": "host-local", "subnet": "10.244.0.0/24" } }]
}
END
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
cni.bin_dir = "/usr/lib/cni"
END
systemctl restart containerd
for image in /opt/cluster/*.tar; do ctr --namespace k8s.io images import "$image"; done
# Hashing Node would take minutes under emulation, so its image has an empty file that is replaced once it is unpacked.
ln -f /usr/local/bin/node /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/*/fs/bin/node
systemd-run --unit kubelet /opt/kubernetes/kubelet --config /opt/cluster/kubelet.json \
  --kubeconfig /opt/cluster/kubeconfig.json --cloud-provider external
