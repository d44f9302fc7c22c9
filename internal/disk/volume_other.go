//go:build !linux

package disk

import "errors"

func (system) OpenVolume() (Volume, error) { return nil, errors.ErrUnsupported }
