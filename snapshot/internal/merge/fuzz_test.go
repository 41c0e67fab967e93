package merge

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/keyspace"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// smallDatabase has pages of 1 KiB, so that it has branches, large leaves and free pages within 64 KiB.
func smallDatabase(t testing.TB) []byte {
	path := filepath.Join(t.TempDir(), "db")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{PageSize: 1024, NoSync: true, NoFreelistSync: true})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var size int64
	for revision := int64(2); revision < 60 && err == nil; revision++ {
		err = db.Update(func(tx *bbolt.Tx) error {
			keys, _ := tx.CreateBucketIfNotExists([]byte("key"))
			meta, _ := tx.CreateBucketIfNotExists([]byte("meta"))
			encoded, _ := proto.Marshal(&mvccpb.KeyValue{
				Key: fmt.Append(nil, "k", revision), Value: bytes.Repeat([]byte("v"), int(revision*revision%700)),
				CreateRevision: revision, ModRevision: revision, Version: 1,
			})
			size = tx.Size() + 8<<10
			if err := meta.Put([]byte("finishedCompactRev"), start(revision/2).Bytes()); err != nil {
				return err
			}
			return keys.Put(start(revision).Bytes(), encoded)
		})
	}
	content, readErr := os.ReadFile(path)
	if err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	return content[:min(int(size), len(content))]
}

// FuzzPages overwrites a part of a database, and cuts it short. Whatever is then salvaged must be a database that etcd
// could have written.
func FuzzPages(f *testing.F) {
	sound := smallDatabase(f)
	for at := 0; at < len(sound); at += 1500 {
		f.Add(uint32(at), make([]byte, 1024), uint32(0))
		f.Add(uint32(at/1024*1024+8), []byte{1, 0, 3, 0, 0xff}, uint32(at/2))
		f.Add(uint32(at/1024*1024), sound[3072:5120], uint32(0))
	}
	f.Fuzz(func(t *testing.T, at uint32, patch []byte, cut uint32) {
		content := bytes.Clone(sound)
		copy(content[int(at)%len(content):], patch)
		image, err := boltfile.NewImage(content[:len(content)-int(cut)%len(content)])
		if err != nil {
			return
		}
		db, err := Read(t.Context(), "db", image)
		if err != nil {
			return
		}
		records, err := Merge(t.Context(), []*Database{db})
		if err != nil {
			t.Fatal(err)
		}
		result, err := records.Resolve(t.Context(), Log{Log: &raftlog.Log{}, Span: &raftlog.Span{}}, db.Commits)
		if err != nil {
			t.Fatal(err)
		}
		seen := map[string]bool{}
		for _, k := range result.live {
			var parsed keyspace.Record
			encoded, _ := result.encode(k)
			if err := keyspace.ParseRecord(&parsed, start(k.revision).Bytes(), encoded); err != nil || seen[string(parsed.Key)] {
				t.Fatalf("revision %d is malformed or twice there: %v", k.revision, err)
			}
			seen[string(parsed.Key)] = true
		}
		if untouched := bytes.Equal(image.Bytes, sound); untouched && (result.Keys != 58 || len(result.Holes) > 0) {
			t.Fatalf("a sound database gives %d keys and the holes %v", result.Keys, result.Holes)
		}
	})
}
