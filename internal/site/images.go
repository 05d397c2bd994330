package site

import "context"

// Images is the way from a container engine's store to a site's nodes.
type Images interface {
	LoadImages(ctx context.Context, refs ...string) error
	LoadedImages() map[string]string
}

// LoadedImages gives the ids of the images that this run has loaded, by name.
func (s *Site) LoadedImages() map[string]string {
	if s.Images == nil {
		return nil
	}
	return s.Images.LoadedImages()
}
