package localrun

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// namespaceRemedy says what to do when a namespace cannot be made, or allows no mount.
func namespaceRemedy() string { return remedyFor(os.Geteuid(), os.DirFS("/proc/sys")) }

// remedyFor names AppArmor where it is the cause. It lets the namespace be made and then denies the mount,
// so the error alone does not point to it.
func remedyFor(uid int, settings fs.FS) string {
	if uid == 0 {
		return "this needs CAP_SYS_ADMIN, which root lacks in a container that is not privileged"
	}
	restricted, _ := fs.ReadFile(settings, "kernel/apparmor_restrict_unprivileged_userns") // Only Ubuntu's kernels have it.
	if strings.TrimSpace(string(restricted)) == "1" {
		return "AppArmor restricts user namespaces here, as it does by default from Ubuntu 24.04: " +
			"use sudo, or lift the restriction with sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
	}
	return "run as root, or allow unprivileged user namespaces and mounts in them; `treacle doctor` checks the kernel's settings"
}

// keeperCapabilities let the keeper of a user who is not root mount, and then do what the kernel
// has allowed the command. They hold only within the new user namespace.
var keeperCapabilities = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_CHOWN}

func errNamespace(err error) error {
	return fmt.Errorf("make a mount namespace: %w; %s", err, namespaceRemedy())
}

func namespaces() *unix.SysProcAttr {
	attr := &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = keeperCapabilities
	}
	return attr
}

// keepMountsHere keeps what this process mounts from spreading out of its namespace.
func keepMountsHere() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("keep the mount from other processes: %w; %s", err, namespaceRemedy())
	}
	return nil
}
