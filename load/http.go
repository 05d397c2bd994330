package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

func init() { Register("http", func() Driver { return new(HTTP) }) }

// HTTP makes one request for each write, with {key} and {value} replaced in its path and body.
// A 2xx status acknowledges it; redirects are not followed. Credentials with a user are sent as
// basic authentication, and a password alone as a bearer token.
type HTTP struct {
	Port    int               `yaml:"port" doc:"Default 80, or 443 with TLS."`
	Method  string            `yaml:"method" doc:"Default GET, or POST with a body."`
	Path    string            `yaml:"path" doc:"The path, with any query. Default /."`
	Body    string            `yaml:"body" doc:"The body of each request."`
	Headers map[string]string `yaml:"headers" doc:"Headers for every request."`
	// Read is the path at which GET answers with a body that contains a key's value, or with 404
	// if the key is missing. Without it there is no read-back.
	Read string `yaml:"read" doc:"The path at which GET returns the value of {key}, or 404."`
}

const longestBody = 4 << 20

// Validate reports requests that could not be sent, or could not be read back.
func (h HTTP) Validate() error {
	problems := []error{within("port", h.Port, 1, 65535)}
	for _, path := range []string{h.Path, h.Read} {
		if _, err := url.ParseRequestURI(fill(path, "k", "v")); path != "" && (err != nil || path[0] != '/') {
			problems = append(problems, fmt.Errorf("%q is not a path: start it with / and leave out the host", path))
		}
	}
	if _, err := http.NewRequest(h.Method, "/", nil); err != nil {
		problems = append(problems, fmt.Errorf("method %q is not an HTTP method", h.Method))
	}
	write := h.Path + h.Body
	if h.Read != "" && (!strings.Contains(write, "{key}") || !strings.Contains(write, "{value}") || !strings.Contains(h.Read, "{key}")) {
		problems = append(problems, errors.New("to read writes back, path and body need {key} and {value} between them, and read needs {key}"))
	}
	return errors.Join(problems...)
}

// Connect implements [Driver].
func (h HTTP) Connect(ctx context.Context, m Member) (Client, error) {
	c := &httpClient{HTTP: h, member: m, scheme: "http"}
	if m.Credentials.TLS != nil {
		c.scheme, c.Port = "https", cmp.Or(h.Port, 443)
	}
	c.Port = cmp.Or(c.Port, 80)
	if c.Method = strings.ToUpper(h.Method); c.Method == "" && h.Body != "" {
		c.Method = http.MethodPost
	}
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	if h.Read == "" {
		return c, nil
	}
	return httpReader{c}, nil
}

// httpClient uses a bare connection because a Transport sends some requests again after an error.
type httpClient struct {
	HTTP
	member Member
	scheme string
	conn   *http.ClientConn
}

// openOnDemand is there because HTTP has no login, and a silent connection can block a simple server.
func (*httpClient) openOnDemand() {}

func (c *httpClient) host() string { return net.JoinHostPort(c.member.Name, strconv.Itoa(c.Port)) }

func (c *httpClient) connect(ctx context.Context) error {
	transport := http.Transport{
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return c.member.Dial(ctx, c.Port) },
		TLSClientConfig: c.member.Credentials.TLS,
	}
	conn, err := transport.NewClientConn(ctx, c.scheme, c.host())
	if err == nil {
		c.conn = conn
	}
	return err
}

func (c *httpClient) do(ctx context.Context, method, path, body string) (status int, answer string, err error) {
	request, err := http.NewRequestWithContext(ctx, method, c.scheme+"://"+c.host()+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	for name, value := range c.Headers {
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	if login := c.member.Credentials; login.User != "" {
		request.SetBasicAuth(login.User, login.Password)
	} else if login.Password != "" {
		request.Header.Set("Authorization", "Bearer "+login.Password)
	}
	if c.conn.Err() != nil { // a server may close a connection between requests
		if err := c.connect(ctx); err != nil {
			return 0, "", err
		}
	}
	response, err := c.conn.RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, longestBody))
	if response.Close || len(data) == longestBody {
		_ = c.conn.Close()
	}
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", request.Method, path, response.Status, data)
	}
	return response.StatusCode, string(data), err
}

func (c *httpClient) Write(ctx context.Context, key, value string) error {
	_, _, err := c.do(ctx, c.Method, fill(c.Path, key, value), fill(c.Body, key, value))
	return err
}

func (c *httpClient) Close() error { return c.conn.Close() }

type httpReader struct{ *httpClient }

func (c httpReader) Read(ctx context.Context, keys []string) (map[string]string, error) {
	values := map[string]string{}
	for _, key := range keys {
		status, body, err := c.do(ctx, http.MethodGet, fill(c.HTTP.Read, key, ""), "")
		if status == http.StatusNotFound {
			continue
		}
		if err != nil {
			return nil, err
		}
		values[key] = body
	}
	return values, nil
}
