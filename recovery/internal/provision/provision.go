// Package provision makes a blank or half-emptied host able to run a member.
package provision

import (
	"context"
	"errors"
	"io/fs"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/snapshot"
)

var errUnfinished = errors.New("rebuilding a host is not written yet")

// Options says what the member is to be, and what there is to build it from. Any may be empty.
type Options struct {
	Name, Address string
	PeerURLs      []string
	Authority     *Authority
	Kits          Kits
}

// Authority is a CA that the operator holds.
type Authority struct{}

// ReadAuthority reads --ca-cert and --ca-key. It returns nil when neither is given.
func ReadAuthority(certFile, keyFile string) (*Authority, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	return nil, errUnfinished
}

// File is one file of a bundle.
type File struct {
	Name    string
	Mode    fs.FileMode
	Content []byte
}

// Collect reads each reached host's configuration and keys, for a bundle.
func Collect(context.Context, *survey.Session) (files []File, warnings []string, err error) {
	return nil, nil, errUnfinished
}

// Kits are the hosts in a bundle.
type Kits []struct{}

// ReadKits reads what Collect wrote. It ignores files outside hosts/.
func ReadKits([]File) (Kits, error) { return nil, nil }

// Members gives each kit's name and peer URLs.
func (Kits) Members() []snapshot.Member { return nil }

// Assess says what a host lacks, or returns nil. It changes nothing.
func Assess(_ context.Context, _ *survey.Session, m *facts.Member, _ Options) (*facts.Needs, error) {
	if m.Etcd() != nil {
		return nil, nil
	}
	return &facts.Needs{Obstacles: []string{errUnfinished.Error()}}, nil
}

// Carry gives a locked host what it lacks, and leaves its etcd fenced.
func Carry(_ context.Context, _ *survey.Session, _ *facts.Member, _ string, _ Options) error {
	return errUnfinished
}

// JoinCommand prepares a locked host for "kubeadm join", and returns the command to run there.
func JoinCommand(_ context.Context, _ *survey.Session, _ *facts.Member, _ string) (command []string, err error) {
	return nil, errUnfinished
}
