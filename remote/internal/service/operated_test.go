package service

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/requorum/requorum/manifests"
)

func TestAManifestThatTheOperatorWritesWhileParkedWins(t *testing.T) {
	dir := t.TempDir()
	etcd := Program{Service: manifests.Service{Path: filepath.Join(dir, "etcd-pod.yaml")}}
	pods := OperatedPods{StaticPods{Parking: Parking{Index: filepath.Join(t.TempDir(), "parked.json")}}}
	// Only the files' part of a fence is played here: the rest would signal processes and the kubelet.
	do := func(move func([]string) error) {
		t.Helper()
		if err := afterSuperseding(t.Context(), []Program{etcd}, func(_ context.Context, programs []Program) error { return move(manifestsOf(programs)) }); err != nil {
			t.Fatal(err)
		}
	}
	for _, step := range []struct {
		revision string
		move     func([]string) error
		fenced   bool
	}{{"1", pods.Parking.Park, true}, {"2", pods.Parking.Park, true}, {"3", pods.Parking.Return, false}} {
		if err := os.WriteFile(etcd.Service.Path, []byte(step.revision), 0o600); err != nil {
			t.Fatal(err)
		}
		if pods.Fenced(etcd) {
			t.Fatalf("revision %s is in place, and is called fenced", step.revision)
		}
		if do(step.move); pods.Fenced(etcd) != step.fenced {
			t.Fatalf("after revision %s, fenced is not %t", step.revision, step.fenced)
		}
	}
	got := map[string]string{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		content, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		got[entry.Name()] = string(content)
	}
	want := map[string]string{"etcd-pod.yaml": "3", ".requorum-superseded-1-etcd-pod.yaml": "1", ".requorum-superseded-2-etcd-pod.yaml": "2"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}
