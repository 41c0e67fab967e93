package keyspace

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestACensusAgreesWithAMapEvenWhenHashesCollide(t *testing.T) {
	for seed := range uint64(30) {
		random, census, model := rand.New(rand.NewPCG(seed, 0)), NewCensus(), map[string]string{}
		if seed%2 == 0 {
			census.hash = func(name []byte) uint64 { return -uint64(len(name)) }
		}
		for range 1000 {
			var r Record
			name, encryptionKey := fmt.Sprint("/k", random.IntN(1+int(seed)*20)), fmt.Sprint("aescbc:key", random.IntN(30))
			switch r.Key = []byte(name); random.IntN(3) {
			case 0:
				r.Deleted = true
				delete(model, name)
			case 1:
				r.Value, model[name] = []byte("plain"), ""
			default:
				r.Value, model[name] = []byte("k8s:enc:aescbc:v1:"+encryptionKey[len("aescbc:"):]+":secret"), encryptionKey
			}
			census.See(&r)
		}
		wanted := slices.Compact(slices.Sorted(maps.Values(model)))
		wanted = slices.DeleteFunc(wanted, func(name string) bool { return name == "" })
		live, encryptionKeys := census.Totals()
		if live != int64(len(model)) || !slices.Equal(encryptionKeys, wanted) {
			t.Errorf("seed %d: %d keys need %q, want %d and %q", seed, live, encryptionKeys, len(model), wanted)
		}
		if got, want := slices.Sorted(census.Names()), slices.Sorted(maps.Keys(model)); !slices.Equal(got, want) {
			t.Errorf("seed %d: the live keys are %q, want %q", seed, got, want)
		}
	}
}
