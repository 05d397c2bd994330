package main

import (
	"context"
	"errors"
	"flag"
	"os"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/helper"
	"github.com/treacle-test/treacle/internal/agent/mounts"
	"github.com/treacle-test/treacle/internal/agent/pressure"
	"github.com/treacle-test/treacle/internal/agent/scan"
	"github.com/treacle-test/treacle/internal/protocol"
)

var errUsage = errors.New("usage: treacle-node install|hook|pod|enter|lease|serve|stress|scan|repair|kill|resolve|probe")

func run(args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	if args[0] == "enter" && len(args) > 1 {
		return helper.Enter(args[1:])
	}
	_ = os.WriteFile("/proc/self/comm", []byte(protocol.Program), 0) // after /proc/self/exe it would read "exe"
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	id := flags.String("id", "", "serve: the fixture's id")
	cache := flags.String("cache", "", "serve: page, the default, or direct")
	private := flags.Bool("private", false, "serve: the process already has its own mount namespace")
	hook := flags.Bool("hook", false, "install: also add the OCI hook")
	_ = flags.Parse(args[1:])

	switch args[0] {
	case "install":
		return helper.Install(os.NewFile(protocol.UsersLockFD, protocol.UsersLock), *hook, os.Stdin, os.Stdout)
	case "hook":
		return helper.Hook(os.Stdin)
	case pressure.Verb:
		return pressure.Press(os.Stdin, os.Stdout)
	case "pod":
		return helper.Pod()
	case "lease":
		return helper.Lease(os.Stdin, os.Stdout)
	case "serve":
		if !*private {
			return mounts.ExecPrivate(append(os.Args, "--private"))
		}
		return helper.Serve(*id, faults.Cache(*cache), os.Stdin, os.Stdout)
	case protocol.Scan.Name:
		return protocol.Scan.Answer(os.Stdin, os.Stdout, scan.Run)
	case protocol.Repair.Name:
		return protocol.Repair.Answer(os.Stdin, os.Stdout, scan.Repair)
	case protocol.Probe.Name:
		return protocol.Probe.Answer(os.Stdin, os.Stdout, helper.Probe)
	case protocol.Kill.Name:
		return protocol.Kill.Answer(os.Stdin, os.Stdout, func(_ context.Context, ids []string) (protocol.None, error) { return protocol.None{}, helper.Kill(ids) })
	case protocol.Resolve.Name:
		return protocol.Resolve.Answer(os.Stdin, os.Stdout, func(_ context.Context, l protocol.Lookup) (string, error) { return helper.Resolve(l) })
	}
	return errUsage
}
