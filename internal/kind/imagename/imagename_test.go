package imagename

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestSpellings(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Spellings("app")).To(ContainElements("app", "app:latest", "library/app", "docker.io/app", "docker.io/library/app:latest", "index.docker.io/library/app"))
	g.Expect(Spellings("team/app:dev")).To(ConsistOf("team/app:dev", "docker.io/team/app:dev", "index.docker.io/team/app:dev"))
	g.Expect(Spellings("docker.io/example.com/app:1")).NotTo(ContainElement("example.com/app:1"))
	g.Expect(Spellings("example.com/app")).To(ConsistOf("example.com/app", "example.com/app:latest"))
	g.Expect(Spellings("localhost/app:1")).To(ConsistOf("localhost/app:1"))
	g.Expect(Spellings(`app"]`)).To(BeEmpty())
}
