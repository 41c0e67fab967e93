package salvage

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/requorum/requorum/snapshot/internal/merge"
)

// shownLines bounds each list in the text of an account. Its JSON has them whole.
const shownLines = 30

// fates has the words for each, with those first that matter most.
var fates = []struct {
	merge.Fate
	words string
}{
	{merge.Missing, "missing"},
	{merge.Older, "back to an older value"},
	{merge.MaybeTorn, "kept, but may be torn"},
	{merge.Disputed, "the sources disagree on it"},
	{merge.Guessed, "as the log's last request left it, if that succeeded"},
	{merge.MaybeDeleted, "kept, but may have been deleted"},
	{merge.LeftOut, "left out, as it was probably deleted"},
	{merge.NewLease, "kept, with a new lease of an hour"},
	{merge.Recounted, "kept, with its version counted afresh"},
}

// String names the Kubernetes object, or else the key, on one line.
func (k Key) String() string {
	if k.Resource == "" {
		return strconv.Quote(k.Key)
	}
	quoted := strconv.Quote(k.Resource + " " + path.Join(k.Namespace, k.Name))
	return quoted[1 : len(quoted)-1]
}

// Losses says what is or may be lost, in paragraphs of several lines. It is empty for complete data.
func (a Account) Losses() (paragraphs []string) {
	add := func(heading string, lines []string) {
		if more := len(lines) - shownLines; more > 0 {
			lines = append(lines[:shownLines], fmt.Sprintf("and %d more, which --json lists", more))
		}
		if len(lines) > 0 {
			paragraphs = append(paragraphs, heading+"\n"+strings.Join(lines, "\n"))
		}
	}
	var holes, keys, ownerless []string
	for _, hole := range a.Holes {
		holes = append(holes, hole.Text)
	}
	add("The data has "+english.Plural(len(holes), "hole", "")+", and nothing says what was there:", holes)
	// What Kubernetes writes by itself all the time must not crowd out what people made.
	transient := func(key AffectedKey) bool {
		return slices.Contains([]string{"events", "leases", "masterleases"}, key.Resource)
	}
	for _, late := range []bool{false, true} {
		for _, fate := range fates {
			for _, key := range a.Affected {
				if key.Fate == fate.Fate && transient(key) == late {
					keys = append(keys, key.String()+": "+fate.words)
				}
			}
		}
	}
	heading := english.Plural(len(keys), "key", "") + " may differ from what was written"
	if a.Verdict == KeysNamed {
		heading += ", and no other does"
	}
	add(heading+":", keys)
	for _, object := range a.Ownerless {
		ownerless = append(ownerless, fmt.Sprintf("%s, of %q", object.Key, object.Owner))
	}
	add("Kubernetes will delete "+english.Plural(len(ownerless), "object", "")+
		" once its controller-manager runs, as no owner is left:", ownerless)
	return paragraphs
}
