package attach

import (
	"fmt"

	"github.com/treacle-test/treacle/internal/ptrace"
)

// remove takes the mount away and moves the workload off it, as far as it can now. It returns what is left.
func (k *keeper) remove(served bool) ([]File, error) {
	cover, err := k.site.cover()
	if err != nil {
		return nil, err
	}
	if cover != nil && cover.beneath != "" {
		return []File{{Path: ".", Why: fmt.Sprintf("the mount stays until %s, which was mounted on it, is unmounted", cover.beneath)}}, nil
	}
	if cover != nil && !served { // every moment that it stays is an error for the workload
		if err := cover.unmount(); err != nil {
			return nil, err
		}
		cover = nil
	}
	from := side{site: k.site, mount: k.site.Mount, path: "/"}
	if cover != nil {
		from.path = cover.path
	}
	users, err := from.users()
	if err != nil {
		return nil, err
	}
	var left []File
	if cover != nil || len(users) > 0 {
		if left, err = k.leave(from, users, cover, served); err != nil {
			return nil, err
		}
	}
	from.path = "/"
	return append(left, from.mappings(whyMapped)...), nil
}

func (k *keeper) leave(from side, users []user, cover *cover, served bool) (left []File, err error) {
	if k.real == nil {
		if k.real, err = k.site.reopen(); err != nil {
			return nil, err
		}
	}
	real, err := identify(int(k.real.Fd()), "")
	if err != nil {
		return nil, err
	}
	c := newCrossing(from, k.real, k.real)
	c.posix = k.posix
	defer c.close()
	if movable, left := c.prepare(users); !movable && cover == nil {
		return left, nil
	}
	if err := c.step("prepared"); err != nil {
		return nil, err
	}
	err = ptrace.Run(func(f *ptrace.Freezer) error {
		var opening *File
		users, err := from.freezeAnd(f, func(users []user) {
			if served {
				c.backing = readBacking(k.site.Server, real.mount)
			}
			opening = c.opening(users)
		})
		if err != nil {
			return err
		}
		if err := c.step("frozen"); err != nil {
			return err
		}
		if cover != nil {
			if opening != nil {
				left = []File{*opening}
				return nil
			}
			if err := cover.unmount(); err != nil {
				return err
			}
		}
		if err := c.step("unmounted"); err != nil {
			return err
		}
		if left, err = c.plan(users); err != nil {
			return err
		}
		return c.swap(f, users, k.record)
	})
	return left, err
}
