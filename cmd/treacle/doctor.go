package main

import (
	"github.com/spf13/cobra"

	"github.com/treacle-test/treacle/internal/command/doctor"
	"github.com/treacle-test/treacle/internal/site"
	"github.com/treacle-test/treacle/report"
)

func init() { commands = append(commands, doctorCommand) }

func doctorCommand() *cobra.Command {
	var kubeconfig *kubeconfigFlags
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Say what this machine or a cluster lacks",
		Long: `Doctor checks the container engine, its cgroup version against the node image, Go, /dev/fuse,
the kernel, user namespaces, inotify limits and the tools of "treacle image". It changes nothing.

With --kubeconfig it checks that cluster instead: your permissions, admission of the helper's pod,
the API groups, and which nodes IO faults can attach on. For that it runs the helper's pod on one
node of each kernel, and removes it again.

Each line is ok, limited (one command or mode will not work) or missing (tests on a cluster
cannot run), and gives the next step. It exits 4 if anything is missing, and otherwise 0.`,
		Example: `  treacle doctor
  ci/with-engine treacle doctor
  treacle doctor --kubeconfig ~/.kube/config --context staging`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var err error
			if kubeconfig.given() {
				err = doctor.ReportCluster(command.Context(), site.Existing(kubeconfig.config), command.OutOrStdout())
			} else {
				err = doctor.Observe(command.Context()).Report(command.OutOrStdout())
			}
			if err != nil {
				return exitWith(report.Broken, err)
			}
			return nil
		},
	}
	kubeconfig = addKubeconfigFlags(command)
	return command
}
