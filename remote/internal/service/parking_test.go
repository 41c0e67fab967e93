package service

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestParkingHidesAndReturnsAManifest(t *testing.T) {
	dir := t.TempDir()
	parking, manifest := Parking{Index: filepath.Join(t.TempDir(), "parked.json")}, filepath.Join(dir, "etcd.yaml")
	must(t, os.WriteFile(manifest, []byte("pod"), 0o600))
	for range 2 {
		must(t, parking.Park([]string{manifest}))
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || !strings.HasPrefix(entries[0].Name(), ".") {
		t.Fatalf("the kubelet would see %v", entries)
	}

	must(t, os.WriteFile(manifest, []byte("someone else's"), 0o600))
	if parking.Park([]string{manifest}) == nil || parking.Return([]string{manifest}) == nil {
		t.Fatal("one of two manifests was overwritten")
	}
	must(t, os.Remove(manifest))
	for range 2 {
		must(t, parking.Return([]string{manifest}))
	}
	parked, err := parking.Parked()
	if content, _ := os.ReadFile(manifest); string(content) != "pod" || len(parked) > 0 || err != nil {
		t.Errorf("the manifest holds %q, and %v is parked (%v)", content, parked, err)
	}
}

func TestStoredParkingIndexOpens(t *testing.T) {
	dir := t.TempDir()
	parking, manifest := Parking{Index: filepath.Join(dir, "parked.json")}, filepath.Join(dir, "etcd.yaml")
	hidden := filepath.Join(dir, ".requorum-parked-etcd.yaml")
	must(t, os.WriteFile(hidden, nil, 0o600))
	must(t, os.WriteFile(parking.Index, []byte(`{"version":1,"manifests":["`+manifest+`"]}`), 0o600))
	if parked, err := parking.Parked(); parked[manifest] != hidden {
		t.Errorf("parked: %v (%v)", parked, err)
	}
	must(t, os.WriteFile(parking.Index, []byte(`{"version":2}`), 0o600))
	if _, err := parking.Parked(); err == nil {
		t.Error("a newer index was read")
	}
}
