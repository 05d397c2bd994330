package localrun

import (
	"io/fs"
	"os"
	"strings"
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
