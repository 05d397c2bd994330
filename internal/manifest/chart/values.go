package chart

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/treacle-test/treacle/internal/manifest"
)

// mergeValues does what several --values flags do. With an error, it still returns what it could read.
func mergeValues(layers []manifest.Values, vars map[string]string) (map[string]any, error) {
	merged := map[string]any{}
	var errs []error
	for _, layer := range layers {
		values, err := readValues(layer)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", cmp.Or(layer.File, "values"), err))
		}
		merged = loader.MergeMaps(merged, values)
	}
	expandAll(merged, vars)
	return merged, errors.Join(errs...)
}

func readValues(layer manifest.Values) (map[string]any, error) {
	if layer.Err != nil {
		return nil, layer.Err
	}
	if layer.File != "" {
		data, err := os.ReadFile(layer.File)
		if err != nil {
			return nil, errors.Unwrap(err) // The caller names the file.
		}
		layer.Text = string(data)
	}
	return loader.LoadValues(strings.NewReader(layer.Text))
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

// expand leaves a name that has no value, since values often hold scripts.
func expand(text string, vars map[string]string) string {
	return variable.ReplaceAllStringFunc(text, func(use string) string {
		if value, known := vars[strings.Trim(use, "${}")]; known {
			return value
		}
		return use
	})
}

// expandAll changes maps and lists in place.
func expandAll(value any, vars map[string]string) any {
	switch value := value.(type) {
	case string:
		return expand(value, vars)
	case []any:
		for i, item := range value {
			value[i] = expandAll(item, vars)
		}
	case map[string]any:
		for key, inner := range value {
			value[key] = expandAll(inner, vars)
		}
	}
	return value
}
