package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	_ "github.com/treacle-test/treacle/framework/helm" // scenario files name charts
	_ "github.com/treacle-test/treacle/load/etcd"      // scenario files name the drivers
	_ "github.com/treacle-test/treacle/load/mongodb"
	_ "github.com/treacle-test/treacle/load/mysql"
	_ "github.com/treacle-test/treacle/load/nats"
	_ "github.com/treacle-test/treacle/load/postgres"
	_ "github.com/treacle-test/treacle/load/redis"
	"github.com/treacle-test/treacle/scenarios"
)

// addScenarioFlags adds the flags that say how files are read.
func addScenarioFlags(command *cobra.Command, o *scenarios.Options) {
	addWorkloadFlags(command, o)
	command.Flags().DurationVar(&o.For, "for", 0, "how long a Chaos Mesh or ChaosBlade experiment with no duration lasts (default 30s)")
}

func addWorkloadFlags(command *cobra.Command, o *scenarios.Options) {
	o.Vars, o.Images = map[string]string{}, map[string]string{}
	flags := command.Flags()
	flags.StringArrayVar(&o.Deploy, "deploy", nil, "also deploy these `MANIFESTS`: a file, a directory, a kustomization, a Helm chart or builtin:NAME (repeatable)")
	flags.Var(variables{o.Vars}, "var", "a value for ${NAME}, as `NAME=VALUE`; NAME alone takes it from the environment (repeatable)")
	flags.Var(pairs(o.Images), "image", "replace an image in the manifests, as `OLD=NEW` (repeatable)")
}

// pairs is a repeatable KEY=VALUE flag. Unlike pflag's own, it leaves commas and quotes in a value alone.
type pairs map[string]string

func (p pairs) Set(text string) error {
	key, value, ok := strings.Cut(text, "=")
	if !ok || key == "" {
		return fmt.Errorf("want a name, = and a value, such as %s=…", key)
	}
	p[key] = value
	return nil
}

func (pairs) String() string { return "" }
func (pairs) Type() string   { return "pair" }

// variables is pairs in which a name alone takes its value from the environment. That keeps a secret off the
// command line, and is how a rerun command asks for one.
type variables struct{ pairs }

func (v variables) Set(text string) error {
	if text == "" || strings.Contains(text, "=") {
		return v.pairs.Set(text)
	}
	value, set := os.LookupEnv(text)
	if !set {
		return fmt.Errorf("%s is not in the environment; export it, or write %[1]s=VALUE", text)
	}
	v.pairs[text] = value
	return nil
}
