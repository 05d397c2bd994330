package chart

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/registry"
	repo "helm.sh/helm/v4/pkg/repo/v1"

	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/wait"
)

const (
	fetchBudget = 2 * time.Minute
	// maxDownload is far above the largest public index.
	maxDownload = 256 << 20
)

// fetch gets a chart's files. It neither reads Helm's list of repositories nor fills its cache, so what a test
// installs depends on nothing but the test.
func fetch(ctx context.Context, c manifest.Chart) (files, error) {
	if !c.Remote() {
		return readLocal(c)
	}
	ctx, cancel := wait.Within(ctx, fetchBudget)
	defer cancel()
	data, err := download(ctx, c)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return archive.LoadArchiveFiles(bytes.NewReader(data))
}

func readLocal(c manifest.Chart) (files, error) {
	if c.Version != "" {
		return nil, errors.New("a version chooses among the charts of a repository; name the repository too, or leave the version out")
	}
	info, err := os.Stat(c.Ref)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("there is no such directory or archive; for a chart of a repository, give the repository's URL too")
	}
	if err == nil && info.IsDir() && !manifest.IsChart(manifest.Disk, c.Ref) {
		return nil, errors.New("the directory has no Chart.yaml")
	}
	loaded, err := loader.Load(c.Ref)
	if err != nil {
		return nil, err
	}
	var all files
	for _, file := range loaded.Raw {
		all = append(all, &archive.BufferedFile{Name: file.Name, Data: file.Data})
	}
	return all, nil
}

func download(ctx context.Context, c manifest.Chart) ([]byte, error) {
	switch {
	case c.Repo != "" && strings.Contains(c.Ref, "://"):
		return nil, errors.New("it is a URL, and so needs no repository; give the chart's name, or leave the repository out")
	case registry.IsOCI(c.Repo):
		return pull(ctx, strings.TrimSuffix(c.Repo, "/")+"/"+c.Ref, c.Version)
	case registry.IsOCI(c.Ref):
		return pull(ctx, c.Ref, c.Version)
	case c.Repo != "":
		return fromRepository(ctx, c)
	case c.Version != "":
		return nil, errors.New("the URL of an archive has only one version; leave the version out")
	}
	return get(ctx, c.Ref)
}

func get(ctx context.Context, address string) ([]byte, error) {
	if !strings.HasPrefix(address, "http://") && !strings.HasPrefix(address, "https://") {
		return nil, fmt.Errorf("%s is not a URL that starts with https://, http:// or oci://", address)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	// Some servers call an archive's own compression an encoding, which Go would otherwise undo.
	if strings.HasSuffix(request.URL.Path, "gz") {
		request.Header.Set("Accept-Encoding", "identity")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", request.URL.Redacted(), response.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDownload))
}

func fromRepository(ctx context.Context, c manifest.Chart) ([]byte, error) {
	index, err := readIndex(ctx, c.Repo)
	if err != nil {
		return nil, fmt.Errorf("reading the repository's index: %w", err)
	}
	if len(index.Entries[c.Ref]) == 0 {
		return nil, fmt.Errorf("%s has no such chart%s", c.Repo, suggest.Among(c.Ref, slices.Sorted(maps.Keys(index.Entries))))
	}
	entry, err := index.Get(c.Ref, c.Version)
	if err != nil || len(entry.URLs) == 0 {
		var versions []string
		for _, other := range index.Entries[c.Ref] {
			versions = append(versions, other.Version)
		}
		return nil, noVersion(c.Repo, c.Version, versions)
	}
	address, err := repo.ResolveReferenceURL(c.Repo, entry.URLs[0])
	if err != nil {
		return nil, err
	}
	if registry.IsOCI(address) {
		return pull(ctx, address, entry.Version)
	}
	data, err := get(ctx, withLogin(address, c.Repo))
	if want := strings.TrimPrefix(entry.Digest, "sha256:"); err == nil && want != "" && want != fmt.Sprintf("%x", sha256.Sum256(data)) {
		return nil, fmt.Errorf("the archive of version %s does not have the digest that the repository's index gives", entry.Version)
	}
	return data, err
}

// withLogin gives an address the repository's user and password, if it is on the repository's own server.
func withLogin(address, repository string) string {
	to, toErr := url.Parse(address)
	from, fromErr := url.Parse(repository)
	if toErr != nil || fromErr != nil || to.User != nil || to.Scheme != from.Scheme || to.Host != from.Host {
		return address
	}
	to.User = from.User
	return to.String()
}

func noVersion(where, wanted string, versions []string) error {
	return fmt.Errorf("%s has no version of it that matches %q; it has %s", where, cmp.Or(wanted, "*"), cmp.Or(suggest.Few(versions), "none"))
}

func readIndex(ctx context.Context, repository string) (*repo.IndexFile, error) {
	address, err := repo.ResolveReferenceURL(repository, "index.yaml")
	if err != nil {
		return nil, err
	}
	data, err := get(ctx, address)
	if err != nil {
		return nil, err
	}
	// Helm reads an index only from a file.
	dir, err := os.MkdirTemp("", "treacle-index-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "index.yaml")
	if err := os.WriteFile(file, data, 0o600); err != nil {
		return nil, err
	}
	index, err := repo.LoadIndexFile(file)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // without the temporary file's name
	}
	return index, nil
}

// pull uses the logins of `helm registry login` and `docker login`. Only a registry on this machine may speak plain HTTP.
func pull(ctx context.Context, ref, version string) ([]byte, error) {
	address, err := url.Parse(ref)
	if err != nil {
		return nil, err
	}
	ref = strings.TrimPrefix(ref, "oci://")
	data, err := pullWith(ctx, ref, version)
	if host := address.Hostname(); errors.Is(err, http.ErrSchemeMismatch) && (host == "localhost" || net.ParseIP(host).IsLoopback()) {
		return pullWith(ctx, ref, version, registry.ClientOptPlainHTTP())
	}
	return data, err
}

func pullWith(ctx context.Context, ref, version string, options ...registry.ClientOption) ([]byte, error) {
	bounded := &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		return http.DefaultTransport.RoundTrip(r.WithContext(ctx)) // Helm's client takes no context.
	})}
	client, err := registry.NewClient(append(options, registry.ClientOptHTTPClient(bounded), registry.ClientOptWriter(io.Discard))...)
	if err != nil {
		return nil, err
	}
	name := ref[strings.LastIndexByte(ref, '/')+1:]
	switch pinned := strings.ContainsAny(name, ":@"); {
	case pinned && version != "" && !strings.HasSuffix(name, ":"+version):
		return nil, fmt.Errorf("its reference has a tag or a digest, and the version %s is given too; keep one", version)
	case !pinned:
		tags, err := client.Tags(ref)
		if err != nil {
			return nil, fmt.Errorf("listing its versions: %w", err)
		}
		tag, err := registry.GetTagMatchingVersionOrConstraint(tags, version)
		if err != nil {
			return nil, noVersion("the registry", version, tags)
		}
		ref += ":" + tag
	}
	pulled, err := client.Pull(ref)
	if err != nil {
		return nil, err
	}
	return pulled.Chart.Data, nil
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
