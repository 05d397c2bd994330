package nodeimage

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

var (
	nodePackages = []string{
		"systemd", "systemd-sysv", "dbus", "containerd", "runc", "containernetworking-plugins", "ca-certificates",
		"iptables", "nftables", "conntrack", "iproute2", "ethtool", "util-linux", "mount", "kmod", "procps", "curl", "jq",
	}
	nodeExclusions = []string{
		"path-exclude=/usr/share/doc/*", "path-include=/usr/share/doc/*/copyright",
		"path-exclude=/usr/share/man/*", "path-exclude=/usr/share/locale/*", "path-exclude=/usr/lib/cni/*",
		"path-include=/usr/lib/cni/ptp", "path-include=/usr/lib/cni/host-local",
		"path-include=/usr/lib/cni/portmap", "path-include=/usr/lib/cni/loopback",
	}
	// programPackages are only unpacked; the pod images take single files from them.
	programPackages = []string{
		"busybox", "catatonit", "bash", "util-linux", "libc-bin", "tzdata", "libnss-wrapper", "nftables", "netbase",
		"etcd-server", "etcd-client", "postgresql-17", "redis-server",
	}
)

func (b *build) extractPrograms(ctx context.Context) error {
	b.step("fetching etcd, PostgreSQL and Redis from Debian")
	return b.mmdebstrap(ctx, "programs", "--mode=chrootless", "--variant=extract", "--include="+strings.Join(programPackages, ","))
}

// contentsPipe gets a line once overlay.tar and pods.tar have been written. The node's Debian is installed meanwhile.
const contentsPipe = "contents-ready"

func (b *build) bootstrapNode(ctx context.Context) error {
	b.step("installing the node's Debian")
	args := []string{
		"--variant=apt", "--include=" + strings.Join(nodePackages, ","), "--dpkgopt=force-unsafe-io",
		"--customize-hook=read -r _ <" + contentsPipe,
		"--customize-hook=tar-in overlay.tar /", "--customize-hook=upload pods.tar /pods.tar",
		`--customize-hook=chroot "$1" /kind/bin/finish-image.sh`,
	}
	for _, option := range nodeExclusions {
		args = append(args, "--dpkgopt="+option)
	}
	return b.mmdebstrap(ctx, "rootfs.tar", args...)
}

func (b *build) mmdebstrap(ctx context.Context, target string, args ...string) error {
	args = append(args, debianSuite, target)
	// Where apt has no Debian source, as on Ubuntu, mmdebstrap's default applies.
	mirrors, _ := b.command(ctx, ".", "apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
	if mirror, _, _ := strings.Cut(mirrors, "\n"); mirror != "" {
		args = append(args, mirror)
	}
	_, err := b.command(ctx, ".", "mmdebstrap", args...)
	return err
}

// writeOverlay archives what the node has beyond Debian's packages.
func (b *build) writeOverlay() error {
	storage, err := b.storageManifest()
	if err != nil {
		return err
	}
	ours, err := fs.Sub(files, "files/node")
	if err != nil {
		return err
	}
	l := newLayer()
	for _, tree := range []fs.FS{os.DirFS(filepath.Join(b.kindSource, "images", "base", "files")), ours} {
		err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			// Neither a module nor an embedded tree keeps a file's mode.
			mode := int64(0o644)
			if path.Base(path.Dir(name)) == "bin" {
				mode = 0o755
			}
			text, err := fs.ReadFile(tree, name)
			l.file(name, mode, text)
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, program := range []string{"kubeadm", "kubelet", "kubectl"} {
		binary, err := os.ReadFile(filepath.Join(b.Binaries, program))
		if err != nil {
			return err
		}
		l.file("usr/bin/"+program, 0o755, binary)
	}
	l.file("kind/version", 0o644, []byte(b.version))
	l.file("kind/manifests/default-storage.yaml", 0o644, storage)
	archive, err := l.bytes()
	if err != nil {
		return err
	}
	return os.WriteFile(b.path("overlay.tar"), archive, 0o644)
}
