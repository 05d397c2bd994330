package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

type level string

const (
	fine    level = "ok"
	limited level = "limited" // tests on a cluster can run, but something else cannot
	missing level = "missing"
)

type finding struct {
	level level
	text  string
}

// A check that does not apply to the machine returns nothing.
var checks = []struct {
	subject string
	linux   bool
	run     func(Machine) finding
}{
	{"engine", false, checkEngine},
	{"cgroups", false, checkCgroups},
	{"Go", false, checkGo},
	{"/dev/fuse", true, checkFuse},
	{"kernel", false, checkKernel},
	{"user namespaces", true, checkUserNamespaces},
	{"inotify", true, checkInotify},
	{"image tools", true, checkImageTools},
}

// Report writes a line for each check. It fails if tests on a cluster cannot run.
func (m Machine) Report(w io.Writer) error {
	out := sheet{w: w}
	for _, check := range checks {
		if !check.linux || m.os == "linux" {
			out.write(check.subject, check.run(m))
		}
	}
	return out.result("this machine cannot run tests on a cluster")
}

// sheet writes findings, and remembers the subjects that are missing.
type sheet struct {
	w       io.Writer
	lacking []string
}

func (s *sheet) write(subject string, f finding) {
	if f.level != "" {
		fmt.Fprintf(s.w, "%-8s %-16s %s\n", f.level, subject, f.text)
	}
	if f.level == missing {
		s.lacking = append(s.lacking, subject)
	}
}

func (s *sheet) result(consequence string) error {
	if len(s.lacking) == 0 {
		return nil
	}
	return fmt.Errorf("%s: see %s above", consequence, strings.Join(slices.Compact(s.lacking), ", "))
}

func checkEngine(m Machine) finding {
	switch {
	case m.engineErr != nil:
		return lack(m.engineErr)
	case m.host.Rootless:
		return finding{limited, fmt.Sprintf("%s is rootless, so only the page cache mode works: for direct mode and attaching use an engine that runs as root", m.engine)}
	}
	return finding{fine, string(m.engine) + " answers"}
}

func checkCgroups(m Machine) finding {
	if m.engineErr != nil {
		return finding{}
	}
	image, _, _ := strings.Cut(m.image, "@")
	if m.host.Cgroup != "1" || m.builtImage {
		return finding{fine, fmt.Sprintf("v%s, with node image %s", m.host.Cgroup, image)}
	}
	if m.host.Rootless {
		return finding{missing, "kind needs cgroup v2 on a rootless engine, and this is v1: boot with systemd.unified_cgroup_hierarchy=1"}
	}
	const next = "boot with cgroup v2, or set TREACLE_NODE_IMAGE to what `treacle image` prints"
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":v")
	switch recent, known := atLeast(tag, 1, 35); {
	case !known:
		return finding{limited, fmt.Sprintf("v1, which Kubernetes 1.35 and later refuse; if %s has one of those, %s", image, next)}
	case recent:
		return finding{missing, fmt.Sprintf("v1, which the Kubernetes of %s refuses: %s", image, next)}
	}
	return finding{fine, "v1, with node image " + image}
}

func checkGo(m Machine) finding {
	switch {
	case m.goPath != "":
		return finding{fine, m.goPath}
	case m.helper != "":
		return finding{limited, "not on PATH, so `go test` cannot run; scenarios can, with the helper that TREACLE_HELPER names"}
	}
	return finding{limited, "not on PATH, and it runs tests and builds the node helper: install Go 1.26, or set TREACLE_HELPER to a built treacle-node"}
}

func checkFuse(m Machine) finding {
	switch {
	case m.fuse == nil:
		return finding{fine, "opens"}
	case errors.Is(m.fuse, fs.ErrPermission) && !m.root:
		return finding{limited, "this user may not open it, so `treacle exec` cannot run: sudo chmod 666 /dev/fuse"}
	}
	return finding{missing, fmt.Sprintf("%v: run `modprobe fuse`, or start this container with --device /dev/fuse", m.fuse)}
}

func checkKernel(m Machine) finding {
	release := cmp.Or(m.host.Kernel, m.setting("kernel.osrelease"))
	switch recent, known := atLeast(release, 6, 9); {
	case !known:
		return finding{}
	case !recent:
		return finding{limited, release + " has only the page cache mode: direct mode and attaching need Linux 6.9 or later"}
	}
	return finding{fine, release + " is recent enough for direct mode and attaching"}
}

func checkUserNamespaces(m Machine) finding {
	if m.root {
		return finding{fine, "root needs none"}
	}
	for _, s := range []struct{ name, forbids, allows string }{
		{"user.max_user_namespaces", "0", "15000"},
		{"kernel.unprivileged_userns_clone", "0", "1"},
		{"kernel.apparmor_restrict_unprivileged_userns", "1", "0"},
	} {
		if m.setting(s.name) == s.forbids {
			return finding{limited, fmt.Sprintf("restricted, so `treacle exec` and `treacle image` need root: use sudo, or sudo sysctl %s=%s", s.name, s.allows)}
		}
	}
	return finding{fine, "allowed"}
}

func checkInotify(m Machine) finding {
	var raise []string
	for _, limit := range []struct {
		name          string
		least, advice int
	}{
		{"fs.inotify.max_user_instances", 256, 512},
		{"fs.inotify.max_user_watches", 65536, 524288},
	} {
		if n, err := strconv.Atoi(m.setting(limit.name)); err == nil && n < limit.least {
			raise = append(raise, fmt.Sprintf("%s=%d", limit.name, limit.advice))
		}
	}
	if len(raise) > 0 {
		return finding{limited, `limits are low, so several nodes may fail with "too many open files": sudo sysctl ` + strings.Join(raise, " ")}
	}
	return finding{fine, "limits suffice for several nodes"}
}

func checkImageTools(m Machine) finding {
	if len(m.imageTools) > 0 {
		return finding{limited, "only `treacle image` needs these: " + strings.Join(m.imageTools, "; ")}
	}
	return finding{fine, "`treacle image` can build a node image"}
}

// atLeast compares a version that begins "major.minor".
func atLeast(version string, major, minor int) (recent, known bool) {
	var a, b int
	if _, err := fmt.Sscanf(version, "%d.%d", &a, &b); err != nil {
		return false, false
	}
	return a > major || a == major && b >= minor, true
}
