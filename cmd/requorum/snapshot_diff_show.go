package main

import (
	"cmp"
	"fmt"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/requorum/requorum/cmd/requorum/internal/console"
	"github.com/requorum/requorum/snapshot"
)

type diffDocument struct {
	From diffSide `json:"from"`
	To   diffSide `json:"to"`
	snapshot.Counts
	Resources []snapshot.ResourceDifference `json:"resources"`
	Keys      []differingKey                `json:"keys,omitzero"`
	Warnings  []string                      `json:"warnings"`
}

type differingKey struct {
	snapshot.KeyDifference
	// KeyBytes is there for a key that a JSON string cannot hold.
	KeyBytes []byte `json:"keyBytes,omitempty"`
	// A value is nil on the side that lacks the key, and without --values.
	OldValue []byte `json:"oldValue,omitzero"`
	NewValue []byte `json:"newValue,omitzero"`
}

func newDifferingKey(key snapshot.KeyDifference) differingKey {
	if utf8.ValidString(key.Key) {
		return differingKey{KeyDifference: key}
	}
	return differingKey{KeyDifference: key, KeyBytes: []byte(key.Key)}
}

func (d *diffDocument) addValues() error {
	var keys []string
	for _, key := range d.Keys {
		keys = append(keys, key.Key)
	}
	before, err := d.From.values(keys)
	if err != nil {
		return err
	}
	after, err := d.To.values(keys)
	for i, key := range keys {
		if value, found := before[key]; found {
			d.Keys[i].OldValue = listOrEmpty(value)
		}
		if value, found := after[key]; found {
			d.Keys[i].NewValue = listOrEmpty(value)
		}
	}
	return err
}

func showDifference(page *console.Page, d diffDocument) {
	page.Text("")
	for i, side := range []diffSide{d.From, d.To} {
		page.Item(console.Plain, []string{"From  ", "To    "}[i], fmt.Sprintf("%s: %s keys at revision %d", side.Name, humanize.Comma(int64(side.Keys)), side.Revision))
	}
	var rows [][]console.Cell
	for _, r := range d.Resources {
		name := "(other keys)"
		if r.Resource != "" {
			name = quotedIfOdd(r.Resource)
		}
		rows = append(rows, []console.Cell{{Text: name}, {Text: fmt.Sprint(r.Added)}, {Text: fmt.Sprint(r.Changed)}, {Text: fmt.Sprint(r.Deleted)}})
	}
	if len(rows) > 0 {
		page.Text("")
		page.Table([]string{"RESOURCE", "ADDED", "CHANGED", "DELETED"}, rows)
	}
	if len(d.Keys) > 0 {
		page.Text("")
	}
	tones := map[snapshot.Change]console.Tone{snapshot.Added: console.Good, snapshot.Deleted: console.Bad}
	for _, key := range d.Keys {
		page.Item(cmp.Or(tones[key.Change], console.Caution), fmt.Sprintf("  %-9s", key.Change), quotedIfOdd(key.Key))
		if key.OldValue != nil {
			page.Item(console.Plain, "    was    ", quotedIfOdd(string(key.OldValue)))
		}
		if key.NewValue != nil {
			page.Item(console.Plain, "    is     ", quotedIfOdd(string(key.NewValue)))
		}
	}
	showList(page, console.Caution, "Warnings", d.Warnings)
	if d.Counts == (snapshot.Counts{}) {
		page.Heading(console.Good, "No difference.")
	} else {
		page.Heading(console.Plain, fmt.Sprintf("%d added, %d changed, %d deleted.", d.Added, d.Changed, d.Deleted))
	}
}
