//go:build !linux

package main

import "errors"

func run([]string) error { return errors.New("the helper runs on Linux nodes only") }
