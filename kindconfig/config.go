package kindconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/kind/pkg/apis/config/defaults"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

const (
	configVersion  = "kind.x-k8s.io/v1alpha4"
	maxConfigBytes = 1 << 20
)

// planNodes leaves in s.config a private configuration that lists every node with its role and image.
func (s *settings) planNodes() error {
	switch {
	case s.configFile != "":
		config, err := readConfig(s.configFile)
		if err != nil {
			return fmt.Errorf("kind config %w", err)
		}
		s.config = config
	case s.config != nil:
		s.config = s.config.DeepCopy()
	default:
		s.config = &v1alpha4.Cluster{}
	}
	nodes := s.config.Nodes
	if len(nodes) == 0 {
		nodes = []v1alpha4.Node{{}}
	}
	if s.workers != nil {
		n, listed := *s.workers, countRole(nodes, v1alpha4.WorkerRole)
		if n < 0 || n > maxWorkers {
			return fmt.Errorf("Workers(%d): choose from 0 to %d", n, maxWorkers)
		}
		if n < listed {
			return fmt.Errorf("Workers(%d) contradicts the kind config, which lists %d: drop one of the two", n, listed)
		}
		nodes = append(nodes, slices.Repeat([]v1alpha4.Node{{Role: v1alpha4.WorkerRole}}, n-listed)...)
	}
	for i := range nodes {
		nodes[i].Role = cmp.Or(nodes[i].Role, v1alpha4.ControlPlaneRole)
		nodes[i].Image = cmp.Or(s.image, nodes[i].Image, strings.TrimSpace(os.Getenv("TREACLE_NODE_IMAGE")), defaults.Image)
	}
	s.config.Nodes = nodes
	return nil
}

// readConfig's errors start with the path.
func readConfig(path string) (*v1alpha4.Cluster, error) {
	text, err := yamlfile.Bytes(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	}
	if len(text) > maxConfigBytes {
		return nil, fmt.Errorf("%s: larger than the limit of 1 MiB", path)
	}
	if _, err := yamlfile.Parse(path, text); err != nil {
		return nil, err
	}
	config, err := decodeConfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// decodeConfig uses the library that kind's types were written for: some of them decode themselves.
func decodeConfig(text []byte) (*v1alpha4.Cluster, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	var configs []*v1alpha4.Cluster
	for {
		var config *v1alpha4.Cluster // stays nil for an empty document
		if err := decoder.Decode(&config); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if config != nil {
			configs = append(configs, config)
		}
	}
	if len(configs) != 1 {
		return nil, fmt.Errorf("holds %d documents: it needs exactly one, of kind Cluster", len(configs))
	}
	if c := configs[0]; c.Kind != "Cluster" || c.APIVersion != configVersion {
		return nil, fmt.Errorf("has kind %q and apiVersion %q: it needs Cluster and %s", c.Kind, c.APIVersion, configVersion)
	}
	return configs[0], nil
}

func countRole(nodes []v1alpha4.Node, role v1alpha4.NodeRole) int {
	n := 0
	for _, node := range nodes {
		if node.Role == role {
			n++
		}
	}
	return n
}

// nodeNames predicts the names that kind gives to containers.
func nodeNames(cluster string, nodes []v1alpha4.Node) []string {
	var names []string
	for i, node := range nodes {
		name := cluster + "-" + string(node.Role)
		if n := countRole(nodes[:i+1], node.Role); n > 1 {
			name += strconv.Itoa(n)
		}
		names = append(names, name)
	}
	return names
}

// adaptToBuiltImage adds what a node image from `treacle image` needs. The user's own patches come later, and win.
func adaptToBuiltImage(config *v1alpha4.Cluster, etcdTag string) {
	// Its kube-proxy has nft and no iptables.
	config.Networking.KubeProxyMode = cmp.Or(config.Networking.KubeProxyMode, v1alpha4.NFTablesProxyMode)
	patches := []string{
		// kubeadm chooses etcd's flags by its tag.
		fmt.Sprintf("kind: ClusterConfiguration\netcd: {local: {imageTag: %q}}", etcdTag),
		// Lets the kubelet run where root lacks CAP_SYS_RESOURCE.
		"kind: KubeletConfiguration\nfeatureGates: {KubeletInUserNamespace: true}",
	}
	if countRole(config.Nodes, v1alpha4.ControlPlaneRole) == 1 {
		patches = append(patches, "kind: InitConfiguration\npatches: {directory: /kind/patches}")
	}
	config.KubeadmConfigPatches = append(patches, config.KubeadmConfigPatches...)
}

// enableMutatingPolicies lets a run change the imagePullPolicy of pods that an operator makes. Kubernetes 1.34 and 1.35
// have the API but leave it off. A configuration that mentions the feature is left as it is.
func enableMutatingPolicies(config *v1alpha4.Cluster, release string) {
	const gate, api = "MutatingAdmissionPolicy", "admissionregistration.k8s.io/v1beta1"
	v, err := version.ParseGeneric(release)
	_, gateSet := config.FeatureGates[gate]
	_, apiSet := config.RuntimeConfig[api]
	// A patch of the API server's arguments could replace one of the two settings, and half of the feature stops all admission.
	patched := slices.ContainsFunc(config.KubeadmConfigPatches, setsServerArguments) || len(config.KubeadmConfigPatchesJSON6902) > 0 ||
		slices.ContainsFunc(config.Nodes, func(n v1alpha4.Node) bool {
			return slices.ContainsFunc(n.KubeadmConfigPatches, setsServerArguments) || len(n.KubeadmConfigPatchesJSON6902) > 0
		})
	if err != nil || v.Major() != 1 || v.Minor() < 34 || v.Minor() > 35 || gateSet || apiSet || patched {
		return
	}
	if config.FeatureGates == nil {
		config.FeatureGates = map[string]bool{}
	}
	if config.RuntimeConfig == nil {
		config.RuntimeConfig = map[string]string{}
	}
	config.FeatureGates[gate] = true
	config.RuntimeConfig[api] = "true"
}

func setsServerArguments(patch string) bool { return strings.Contains(patch, "apiServer") }
