package provision

import (
	"encoding/pem"
	"slices"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/remote"
)

// Kits are the hosts in a bundle.
type Kits []kit

// kit is stored as host.json, with the files' contents beside it.
type kit struct {
	Version int `json:"version"`
	remote.Kit
}

func allFiles(k remote.Kit) []manifests.File {
	if k.Blueprint == nil {
		return k.Others
	}
	return slices.Concat(k.Blueprint.Files, k.Others)
}

// forHost is what the member's own host may be sent: its keys, but no CA's.
func (k kit) forHost() *remote.Kit {
	k.Others = nil
	return &k.Kit
}

// anyModel is a kit that another member's host may be sent, or nil.
func (kits Kits) anyModel() *remote.Kit {
	for _, k := range kits {
		if k.Blueprint != nil && !k.Unfinished {
			k.Blueprint = k.Blueprint.WithoutKeys()
			return k.forHost()
		}
	}
	return nil
}

func (kits Kits) openShift() bool {
	return slices.ContainsFunc(kits, func(k kit) bool { return k.Blueprint != nil && k.Blueprint.Host.Etcd.OpenShift })
}

func (kits Kits) authorities() (found []*manifests.Authority) {
	for _, k := range kits {
		found = append(found, manifests.FindAuthorities(allFiles(k.Kit))...)
	}
	return found
}

func certificatesIn(k *remote.Kit, path string) (ders [][]byte) {
	for _, file := range k.Blueprint.Files {
		for block, rest := pem.Decode(file.Content); file.Path == path && block != nil; block, rest = pem.Decode(rest) {
			ders = append(ders, block.Bytes)
		}
	}
	return ders
}
