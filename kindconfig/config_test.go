package kindconfig

import (
	"testing"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
)

func TestMutatingPoliciesAreEnabledOnlyWhereThatIsSafe(t *testing.T) {
	for name, c := range map[string]struct {
		release string
		config  v1alpha4.Cluster
		want    bool
	}{
		"beta":          {release: "v1.34.3", want: true},
		"alpha":         {release: "v1.33.1"},
		"on by default": {release: "v1.36.0"},
		"no version":    {},
		"turned off":    {release: "v1.35.0", config: v1alpha4.Cluster{FeatureGates: map[string]bool{"MutatingAdmissionPolicy": false}}},
		"patched":       {release: "v1.35.0", config: v1alpha4.Cluster{KubeadmConfigPatches: []string{"apiServer: {extraArgs: {runtime-config: x}}"}}},
	} {
		enableMutatingPolicies(&c.config, c.release)
		if c.config.FeatureGates["MutatingAdmissionPolicy"] != c.want || (len(c.config.RuntimeConfig) == 1) != c.want {
			t.Errorf("%s: got %v and %v", name, c.config.FeatureGates, c.config.RuntimeConfig)
		}
	}
}
