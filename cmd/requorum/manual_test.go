package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"
)

var update = flag.Bool("update", false, "write docs/reference.md")

const referencePage = "../../docs/reference.md"

func TestReferenceIsCurrent(t *testing.T) {
	want := reference(new(program).app())
	if *update {
		if err := os.WriteFile(referencePage, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePage)
	if diff := cmp.Diff(string(got), want); err != nil || diff != "" {
		t.Errorf("run \"make reference\": %v\n%s", err, diff)
	}
}

// reference lists each group of shared flags once, at the end.
func reference(app *cli.App) string {
	var page strings.Builder
	var groups []string
	shared := map[string][]string{}
	fmt.Fprintf(&page, "# Name\n\nrequorum - %s\n\n%s\n\n`make reference` generates this page from the help.\n\n# Commands\n", app.Usage, app.Description)
	var describe func(path string, commands []*cli.Command)
	describe = func(path string, commands []*cli.Command) {
		for _, command := range commands {
			if describe(path+" "+command.Name, command.Subcommands); command.Subcommands != nil {
				continue
			}
			fmt.Fprintf(&page, "\n## %s\n\n%s\n", strings.TrimSpace(path+" "+command.Name+" "+command.ArgsUsage), strings.TrimSpace(strings.ToUpper(command.Usage[:1])+command.Usage[1:]+". "+command.Description))
			var own, also []string
			for _, f := range command.Flags {
				label, text := describeFlag(f)
				line, group := fmt.Sprintf("- `%s`: %s\n", label, text), f.(cli.CategorizableFlag).GetCategory()
				if group == "" {
					own = append(own, line)
					continue
				}
				groups, also, shared[group] = appendNew(groups, group), appendNew(also, group), appendNew(shared[group], line)
			}
			if own != nil {
				page.WriteString("\n" + strings.Join(own, ""))
			}
			if also != nil {
				fmt.Fprintf(&page, "\nShared flags: %s.\n", strings.Join(also, "; "))
			}
		}
	}
	describe(app.Name, app.Commands)
	page.WriteString("\n# Shared flags\n")
	for _, group := range groups {
		fmt.Fprintf(&page, "\n## %s\n\n%s", group, strings.Join(shared[group], ""))
	}
	page.WriteString("\n# Exit codes\n\n")
	for code, meaning := range exitMeanings {
		fmt.Fprintf(&page, "- `%d`: %s\n", code, meaning)
	}
	return page.String()
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// example matches a command in a page, up to where the shell or the sentence takes over.
var example = regexp.MustCompile("(?m)(?:^|[`/=]|\\{ )requorum ([a-z][^`#|&>;\n]*)")

// substitution matches another program's command within one.
var substitution = regexp.MustCompile(`\$\([^()\n]*\)`)

func TestManualUsesRealCommandsAndFlags(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	checked := 0
	for _, page := range append(slices.DeleteFunc(pages, func(page string) bool { return page == referencePage }), "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		// Odd parts lie between fences.
		for i, part := range strings.Split(strings.ReplaceAll(string(text), "\\\n", ""), "```") {
			for _, match := range example.FindAllStringSubmatch(substitution.ReplaceAllString(part, "word"), -1) {
				in := parse(new(program).app(), strings.Fields(match[1]))
				if prose := i%2 == 0 && match[0][0] != '`'; prose || in.wantsHelp() {
					continue
				}
				if _, err := in.normalized(); err != nil {
					t.Errorf("%s: requorum %s: %v", page, match[1], err)
				}
				checked++
			}
		}
	}
	if checked < 30 {
		t.Errorf("only %d commands were found", checked)
	}
}
