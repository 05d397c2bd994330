package scan

import (
	"context"
	"errors"
)

// Run looks for traces.
func Run(context.Context, Request) (Result, error) { return Result{}, errors.ErrUnsupported }

// Repair removes traces.
func Repair(context.Context, []Trace) ([]Outcome, error) { return nil, errors.ErrUnsupported }
