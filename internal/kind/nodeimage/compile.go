package nodeimage

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const progressEvery = 10 * time.Second

// compile builds packages and their dependencies into Go's cache. With empty caches that takes minutes, so it says how far it is.
func (b *build) compile(ctx context.Context, what, dir string, packages ...string) error {
	b.step("compiling " + what)
	// The variants that only a test has cannot be named to go build. They are few and small.
	const format = `{{if and .GoFiles (not .ForTest) (ne .Name "main")}}{{.ImportPath}}{{end}}`
	list, err := b.command(ctx, dir, "go", append([]string{"list", "-buildvcs=false", "-deps", "-f", format}, packages...)...)
	if err != nil {
		return err
	}
	all := strings.Fields(list)
	cmd := b.tool(ctx, dir, "go", slices.Concat([]string{"build", "-buildvcs=false", "-v"}, all)...)
	counter := &packageCounter{told: time.Now(), tell: func(n int) {
		b.step(fmt.Sprintf("compiling %s: package %d of at most %d", what, n, len(all)))
	}}
	cmd.Stderr = counter
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("compiling %s: %w, ending with:\n%s", what, err, lastLines(counter.output.String()))
	}
	return nil
}

// packageCounter takes what go build -v prints, which is a line for each package that is not in the cache.
type packageCounter struct {
	output bytes.Buffer
	told   time.Time
	tell   func(packages int)
}

func (c *packageCounter) Write(text []byte) (int, error) {
	c.output.Write(text)
	if time.Since(c.told) >= progressEvery {
		c.told = time.Now()
		c.tell(bytes.Count(c.output.Bytes(), []byte("\n")))
	}
	return len(text), nil
}
