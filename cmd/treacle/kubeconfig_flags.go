package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/site/existing"
)

// kubeconfigFlags choose an existing cluster.
type kubeconfigFlags struct {
	config existing.Config
	names  []string
	cmd    *cobra.Command
}

// addKubeconfigFlags gives a command --kubeconfig and its companions. rivals are the command's flags that
// make sense only without it.
func addKubeconfigFlags(cmd *cobra.Command, rivals ...string) *kubeconfigFlags {
	k := &kubeconfigFlags{cmd: cmd}
	add := func(value *string, name, usage string) {
		cmd.Flags().StringVar(value, name, "", usage)
		k.names = append(k.names, name)
	}
	add(&k.config.Kubeconfig, "kubeconfig", "use the cluster of this `FILE`, through privileged pods; KUBECONFIG is never read")
	add(&k.config.Context, "context", "the kubeconfig's context of this `NAME` (default: its current one)")
	add(&k.config.Image, "helper-image", "the `IMAGE` of those pods, from \"treacle image --helper\" (default: $"+existing.ImageVariable+")")
	add(&k.config.Namespace, "helper-namespace", "run those pods in this `NAMESPACE` (default: a temporary one)")
	add(&k.config.PriorityClass, "helper-priority-class", "give those pods this `CLASS`; a system class lets a full node evict other pods for them")
	cmd.PreRunE = func(*cobra.Command, []string) error { return k.check(rivals) }
	return k
}

func (k *kubeconfigFlags) check(rivals []string) error {
	changed := k.cmd.Flags().Changed
	for _, name := range k.names {
		if value := k.cmd.Flag(name).Value.String(); changed(name) && value == "" { // an unset shell variable
			return fmt.Errorf("--%s is empty", name)
		} else if changed(name) && !k.given() {
			return fmt.Errorf("--%s needs --kubeconfig FILE: Treacle never uses the default kubeconfig", name)
		}
	}
	for _, name := range rivals {
		if changed(name) && k.given() {
			return errors.New("--kubeconfig cannot go with --" + name)
		}
	}
	return nil
}

func (k *kubeconfigFlags) given() bool { return k.config.Kubeconfig != "" }

func (k *kubeconfigFlags) provider() framework.Provider {
	c := k.config
	return framework.Existing(c.Kubeconfig, c.Context,
		framework.HelperImage(c.Image), framework.HelperNamespace(c.Namespace), framework.HelperPriorityClass(c.PriorityClass))
}

// words returns the flags as they were given.
func (k *kubeconfigFlags) words() []string {
	var words []string
	for _, name := range k.names {
		if flag := k.cmd.Flag(name); flag.Changed {
			words = append(words, "--"+name, flag.Value.String())
		}
	}
	return words
}
