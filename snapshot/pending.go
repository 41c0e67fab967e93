package snapshot

import (
	"context"
	"errors"
)

type Fingerprint struct{}
type Kinship int

const (
	Same Kinship = iota
	Different
)

func Examine(context.Context, Dirs) (Disk, error)            { return Disk{}, errors.ErrUnsupported }
func Compare(a, b Disk) (Kinship, string)                    { return Different, "not implemented" }
func EncryptionKeys(context.Context, Dirs) ([]string, error) { return nil, errors.ErrUnsupported }
func CheckLogin(context.Context, Dirs, string, string) error { return errors.ErrUnsupported }
func Restore(context.Context, Source, Target) (Restored, error) {
	return Restored{}, errors.ErrUnsupported
}
func Save(context.Context, Source, string) (Salvage, error) { return Salvage{}, errors.ErrUnsupported }
