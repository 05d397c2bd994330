package pulls

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestMend(t *testing.T) {
	loaded := Of(map[string]string{"app:dev": "", "docker.io/team/tool": ""})
	const pod, custom = "{apiVersion: v1, kind: Pod, spec: ", "{apiVersion: a.example/v1, kind: Herd, spec: "
	for text, want := range map[string]string{
		pod + "{containers: [{image: 'app:dev', imagePullPolicy: Always}]}}":                       "app:dev",
		pod + "{initContainers: [{image: 'docker.io/library/app:dev', imagePullPolicy: Always}]}}": "docker.io/library/app:dev",
		pod + "{containers: [{image: team/tool}]}}":                                                "team/tool",
		pod + "{containers: [{image: 'app:dev'}]}}":                                                "",
		pod + "{containers: [{image: 'app:1', imagePullPolicy: Always}]}}":                         "",
		pod + "{containers: [{image: team/tool, imagePullPolicy: Never}]}}":                        "",
		custom + "{imageName: 'app:dev', imagePullPolicy: Always}}":                                "app:dev",
		custom + "{containers: [{image: team/tool}]}}":                                             "",
		"{apiVersion: v1, kind: ConfigMap, data: {image: 'app:dev', imagePullPolicy: Always}}":     "",
	} {
		g := NewWithT(t)
		var o unstructured.Unstructured
		g.Expect(yaml.Unmarshal([]byte(text), &o.Object)).To(Succeed())
		before := o.DeepCopy()
		g.Expect(strings.Join(loaded.Mend(&o), " ")).To(Equal(want), text)
		if want == "" {
			g.Expect(&o).To(Equal(before))
		} else {
			g.Expect(o.MarshalJSON()).To(ContainSubstring(`"imagePullPolicy":"IfNotPresent"`))
		}
	}
}
