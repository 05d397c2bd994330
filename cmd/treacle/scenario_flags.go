package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	_ "github.com/treacle-test/treacle/load/etcd" // scenario files name the drivers
	_ "github.com/treacle-test/treacle/load/postgres"
	_ "github.com/treacle-test/treacle/load/redis"
	"github.com/treacle-test/treacle/scenarios"
)

// addScenarioFlags adds the flags that say how files are read.
func addScenarioFlags(command *cobra.Command, o *scenarios.Options) {
	o.Vars, o.Images = map[string]string{}, map[string]string{}
	flags := command.Flags()
	flags.StringArrayVar(&o.Deploy, "deploy", nil, "also deploy these `MANIFESTS`: a file, a directory, a kustomization or builtin:NAME (repeatable)")
	flags.Var(pairs(o.Vars), "var", "a value for ${NAME}, as `NAME=VALUE` (repeatable)")
	flags.Var(pairs(o.Images), "image", "replace an image in the manifests, as `OLD=NEW` (repeatable)")
	flags.DurationVar(&o.For, "for", 0, "how long a Chaos Mesh or ChaosBlade experiment with no duration lasts (default 30s)")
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
