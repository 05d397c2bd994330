package load

import (
	"context"
	"errors"
	"slices"
	"strings"
)

func init() { Register("command", func() Driver { return new(Command) }) }

// Command runs a program in a member for each request, with {key} and {value} replaced in its
// arguments. Its latency includes starting the program, and a program that times out may live on.
// It is not given the credentials: let it take them from the container's environment.
type Command struct {
	// Write acknowledges a write by exiting with 0.
	Write []string `yaml:"write" required:"true" doc:"The command that stores {value} under {key}, as a list."`
	// Read prints a key's value, or nothing if the key is missing, and exits with 0 either way.
	// Without it there is no read-back.
	Read []string `yaml:"read" doc:"The command that prints the value of {key}, or nothing."`
}

// Validate reports commands that could not write, or could not be read back.
func (c Command) Validate() error {
	has := func(argv []string, placeholder string) bool {
		return slices.ContainsFunc(argv, func(arg string) bool { return strings.Contains(arg, placeholder) })
	}
	switch {
	case len(c.Write) == 0:
		return errors.New("write is empty: give the command and its arguments as a list")
	case len(c.Read) > 0 && (!has(c.Write, "{key}") || !has(c.Write, "{value}") || !has(c.Read, "{key}")):
		return errors.New("to read writes back, write needs {key} and {value}, and read needs {key}")
	}
	return nil
}

// Connect implements [Driver].
func (c Command) Connect(_ context.Context, m Member) (Client, error) {
	if len(c.Read) == 0 {
		return commandClient{c, m}, nil
	}
	return commandReader{commandClient{c, m}}, nil
}

type commandClient struct {
	command Command
	member  Member
}

func (c commandClient) run(ctx context.Context, template []string, key, value string) (string, error) {
	argv := make([]string, len(template))
	for i, arg := range template {
		argv[i] = fill(arg, key, value)
	}
	return c.member.Exec(ctx, argv)
}

func (c commandClient) Write(ctx context.Context, key, value string) error {
	_, err := c.run(ctx, c.command.Write, key, value)
	return err
}

func (commandClient) Close() error { return nil }

type commandReader struct{ commandClient }

func (c commandReader) Read(ctx context.Context, keys []string) (map[string]string, error) {
	values := map[string]string{}
	for _, key := range keys {
		out, err := c.run(ctx, c.command.Read, key, "")
		if err != nil {
			return nil, err
		}
		if out = strings.TrimSpace(out); out != "" {
			values[key] = out
		}
	}
	return values, nil
}

// fill needs no quoting: keys and values mean nothing to a shell, a URL or JSON.
func fill(template, key, value string) string {
	return strings.ReplaceAll(strings.ReplaceAll(template, "{key}", key), "{value}", value)
}
