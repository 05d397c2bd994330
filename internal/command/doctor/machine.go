// Package doctor says what a machine or a cluster lacks for Treacle, and what to do about it.
package doctor

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"sigs.k8s.io/kind/pkg/apis/config/defaults"

	"github.com/treacle-test/treacle/internal/kind/engine"
	"github.com/treacle-test/treacle/internal/kind/nodeimage"
)

// Machine is what the checks go by.
type Machine struct {
	os         string
	root       bool
	sysctl     fs.FS // /proc/sys
	fuse       error // of opening /dev/fuse
	goPath     string
	helper     string // TREACLE_HELPER
	engine     engine.Engine
	engineErr  error
	host       engine.Host
	image      string
	builtImage bool // by `treacle image`
	imageTools []string
}

// Observe looks at this machine, and changes nothing.
func Observe(ctx context.Context) Machine {
	m := Machine{
		os:         runtime.GOOS,
		root:       os.Geteuid() == 0,
		sysctl:     os.DirFS("/proc/sys"),
		helper:     os.Getenv("TREACLE_HELPER"),
		image:      cmp.Or(strings.TrimSpace(os.Getenv("TREACLE_NODE_IMAGE")), defaults.Image),
		imageTools: nodeimage.MissingTools(os.Getenv(nodeimage.BinariesVariable)),
	}
	m.goPath, _ = exec.LookPath("go")
	var device *os.File
	if device, m.fuse = os.OpenFile("/dev/fuse", os.O_RDWR, 0); m.fuse == nil {
		device.Close()
	}
	if m.engine, m.engineErr = engine.Find(ctx); m.engineErr == nil {
		m.host, m.engineErr = m.engine.Host(ctx)
	}
	if m.engineErr == nil {
		labels, _ := m.engine.ImageLabels(ctx, m.image) // an image that is not here yet is not one of ours
		m.builtImage = labels[nodeimage.EtcdLabel] != ""
	}
	return m
}

// setting returns a sysctl by its dotted name, or "" if this kernel has none.
func (m Machine) setting(name string) string {
	value, _ := fs.ReadFile(m.sysctl, strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(value))
}
