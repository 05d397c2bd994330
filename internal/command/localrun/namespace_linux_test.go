package localrun

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestAppArmorIsNamedOnlyWhereItRestrictsTheUser(t *testing.T) {
	setTo := func(value string) fstest.MapFS {
		return fstest.MapFS{"kernel/apparmor_restrict_unprivileged_userns": {Data: []byte(value + "\n")}}
	}
	if got := remedyFor(1000, setTo("1")); !strings.Contains(got, "AppArmor") || !strings.Contains(got, "userns=0") {
		t.Errorf("on Ubuntu 24.04: %s", got)
	}
	for _, got := range []string{remedyFor(0, setTo("1")), remedyFor(1000, setTo("0")), remedyFor(1000, fstest.MapFS{})} {
		if strings.Contains(got, "AppArmor") {
			t.Errorf("AppArmor is not the cause, but: %s", got)
		}
	}
}
