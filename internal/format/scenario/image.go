package scenario

import "github.com/treacle-test/treacle/internal/kind/imagename"

// An Image is the name of one in the container engine's store.
type Image string

// UnmarshalText refuses what no image can be called.
func (i *Image) UnmarshalText(text []byte) error {
	*i = Image(text)
	_, err := imagename.Full(string(text))
	return err
}

// ImagesToLoad is LoadImages as plain names.
func (s *Scenario) ImagesToLoad() []string {
	names := make([]string, len(s.LoadImages))
	for i, image := range s.LoadImages {
		names[i] = string(image)
	}
	return names
}
