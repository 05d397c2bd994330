#!/bin/bash
# Runs once, inside the node's root filesystem, as the last step of its build.
set -euo pipefail
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin

# Start nothing but what a node needs.
units=/usr/lib/systemd/system
rm -f /etc/systemd/system/*.wants/* "$units"/{multi-user,local-fs,basic}.target.wants/* \
	"$units"/sockets.target.wants/*{udev,initctl}* "$units"/sysinit.target.wants/systemd-tmpfiles-setup.service
echo ReadKMsg=no >>/etc/systemd/journald.conf
systemctl enable kubelet containerd undo-mount-hacks pod-network no-freezer
systemctl mask systemd-binfmt.service getty@.service console-getty.service getty-static.service

# kind's files expect its own layout.
ln -s /usr/bin/containerd /usr/local/bin/containerd
mkdir -p /opt/cni /etc/cni/net.d /etc/kubernetes/manifests
ln -s /usr/lib/cni /opt/cni/bin
ctr oci spec |
	jq 'del(.process.rlimits) | .hooks.createContainer += [{path: "/kind/bin/mount-product-files.sh"}]' >/etc/containerd/cri-base.json
# Lowering a process's OOM score needs CAP_SYS_RESOURCE, which root lacks in some sandboxes.
sed -i 's/restrict_oom_score_adj = false/restrict_oom_score_adj = true/' /etc/containerd/config.toml

# The engine copies /var for each node, so the images' blobs lie outside it.
mkdir -p /kind/content /var/lib/containerd
ln -s /kind/content /var/lib/containerd/io.containerd.content.v1.content
printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >/tmp/containerd.toml
containerd --config /tmp/containerd.toml --log-level error &
daemon=$!
trap 'kill "$daemon"; wait; rm -rf /run/containerd /tmp/containerd.toml /pods.tar "$0"' EXIT
for _ in {1..600}; do
	[[ ! -S /run/containerd/containerd.sock ]] || break
	sleep 0.1
done
ctr --namespace k8s.io images import --no-unpack /pods.tar
