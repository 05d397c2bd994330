package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestTheRerunCommandNamesTheBorrowedCluster(t *testing.T) {
	t.Setenv("TREACLE_KIND", "dev")
	for given, want := range map[string]string{"": "--kind dev", "--kind=other": "--kind other"} {
		var flags runFlags
		command := &cobra.Command{}
		flags.add(command)
		if err := command.ParseFlags(strings.Fields(given)); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(flags.setting(command).Flags, " "); got != want {
			t.Errorf("given %q, the command has %q, want %q", given, got, want)
		}
	}
}
