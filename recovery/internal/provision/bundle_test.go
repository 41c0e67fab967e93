package provision

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/task"
	"github.com/requorum/requorum/snapshot/backup"
)

// bundled leaves m2 blank and m1 out of reach, with a bundle of what they had.
func (s *site) bundled() {
	files, _, err := Collect(s.Context(), s.session)
	s.must(err)
	for _, name := range []string{"m2/etcd.yaml", "m2/pki", "m1/pki/signer"} {
		s.must(os.RemoveAll(s.path(name)))
	}
	s.reopen()
	s.session.Cluster.Members[0].Access = cluster.Unreachable
	s.options.Bundle, err = ReadBundle(append(files, backup.File{Name: "snapshot.db"}))
	s.must(err)
}

func TestAHostGetsItsOwnKitBack(t *testing.T) {
	s := newSite(t)
	s.carry(run)
	s.must(os.Remove(s.path("m1/pki/signer")))
	before := s.files("m2")
	s.bundled()
	same(t, s.options.PeerURLs, s.options.Bundle[1].Blueprint.Host.Etcd.PeerURLs)
	s.options.PeerURLs = nil
	needs := s.assess()
	same(t, "the bundle, ", needs.Model+", "+needs.Signer)
	s.carry("another-run")
	same(t, before, s.files("m2"))
}

func TestANewHostIsBuiltFromAnothersKit(t *testing.T) {
	s := newSite(t)
	s.bundled()
	needs := s.assess()
	same(t, "the bundle, the bundle", needs.Model+", "+needs.Signer)
	j, err := study(t.Context(), s.session, s.m2, s.options)
	s.must(err)
	for _, file := range allFiles(*j.request.Trust) {
		same(t, false, bytes.Contains(file.Content, []byte("PRIVATE")))
	}
	s.carry(run)
}

func storedKit(t testing.TB) (files []backup.File) {
	archive, err := txtar.ParseFile("testdata/kit-v1.txtar")
	same(t, nil, err)
	for _, file := range archive.Files {
		files = append(files, backup.File{Name: file.Name, Mode: 0o644, Content: file.Data})
	}
	return files
}

// A field that is renamed or dropped, here or in a type of another package, would spoil stored bundles.
func TestStoredKitOpensWhole(t *testing.T) {
	stored := storedKit(t)
	hosts, err := ReadBundle(stored)
	same(t, nil, err)
	same(t, 1, len(hosts))
	same(t, "cp2", hosts[0].Blueprint.Host.Etcd.Name)
	same(t, []string{"https://10.77.0.12:2380"}, hosts[0].Blueprint.Host.Etcd.PeerURLs)
	again, err := pack("cp2", hosts[0].HostBundle)
	same(t, nil, err)
	same(t, len(stored), len(again))
	for line := range bytes.Lines(stored[0].Content) {
		if !bytes.Contains(again[0].Content, bytes.TrimRight(line, ",\n")) {
			t.Errorf("lost %s", line)
		}
	}
}

// A unit that a generator writes under /run leaves a blueprint with no configuration.
func TestAHostThatCannotBeRebuiltDoesNotSpoilTheBundle(t *testing.T) {
	stored := storedKit(t)
	hosts, err := ReadBundle(stored)
	same(t, nil, err)
	hosts[0].Blueprint.Configuration = nil
	found := restorable(hosts[0].HostBundle)
	same(t, 1, len(found.Warnings))
	files, err := pack("cp2", found)
	same(t, nil, err)
	same(t, len(stored), len(files))
	_, err = ReadBundle(files)
	same(t, nil, err)
}

func TestBadKitsAreRefused(t *testing.T) {
	stored := storedKit(t)
	index := func(content string) []backup.File {
		return []backup.File{{Name: stored[0].Name, Content: []byte(content)}}
	}
	for want, files := range map[string][]backup.File{
		"escapes":                {{Name: "hosts/cp2/files/../../../etc/passwd"}},
		"twice":                  slices.Concat(stored, stored),
		"missing or damaged":     stored[1:],
		"damaged":                index(`{"version": 1, "blueprint": `),
		"format version 2":       index(`{"version": 2, "blueprint": 7}`),
		"incomplete":             index(`{"version": 1, "blueprint": {"host": {"etcd": {}}}}`),
		"which the bundle lacks": stored[:2],
		"16 MiB":                 {{Name: "hosts/cp2/files/a", Content: make([]byte, maxHostBytes+1)}},
	} {
		_, err := ReadBundle(files)
		wantError(t, err, want)
		same(t, true, errors.Is(err, task.ErrUsage))
	}
}

func FuzzKitIndex(f *testing.F) {
	stored := storedKit(f)
	f.Add(stored[0].Content)
	f.Fuzz(func(_ *testing.T, index []byte) {
		hosts, _ := ReadBundle(append([]backup.File{{Name: stored[0].Name, Content: index}}, stored[1:]...))
		j := job{Options: Options{Bundle: hosts}}
		_, _, _ = hosts.anyModel(), hosts.Authorities(), j.ownInBundle()
	})
}
