package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/requorum/requorum/cmd/requorum/internal/console"
	"github.com/urfave/cli/v2"
)

// showHelp replaces the library's help, which neither wraps flags nor keeps them in their order.
func showHelp(page *console.Page, path []string, command *cli.Command) {
	name := strings.Join(path, " ")
	page.Text(name + ": " + command.Usage)
	page.Heading(console.Plain, "Usage")
	switch {
	case len(command.Subcommands) > 0:
		page.Item(console.Plain, "  ", name+" COMMAND [flags]\n"+name+" COMMAND --help")
	case len(command.Flags) > 0:
		page.Item(console.Plain, "  ", name+" [flags] "+command.ArgsUsage)
	default:
		page.Item(console.Plain, "  ", name+" "+command.ArgsUsage)
	}
	if command.Description != "" {
		page.Text("")
		page.Item(console.Plain, "  ", command.Description)
	}
	if len(command.Subcommands) > 0 {
		page.Heading(console.Plain, "Commands")
	}
	for _, sub := range command.Subcommands {
		page.Item(console.Action, fmt.Sprintf("  %-10s  ", sub.Name), sub.Usage)
	}
	showFlags(page, command.Flags)
	if len(path) == 1 || readsHosts(command) {
		page.Heading(console.Plain, "Exit codes")
		for code, meaning := range exitMeanings {
			page.Item(console.Plain, fmt.Sprintf("  %d  ", code), meaning)
		}
	}
}

func showFlags(page *console.Page, flags []cli.Flag) {
	section := ""
	for i, flag := range flags {
		if category := flag.(cli.CategorizableFlag).GetCategory(); i == 0 || category != section {
			section = category
			page.Heading(console.Plain, cmp.Or(section, "Flags"))
		}
		label, text := describeFlag(flag)
		page.Item(console.Action, fmt.Sprintf("  %-19s  ", label), text)
	}
}

func describeFlag(flag cli.Flag) (label, text string) {
	label, text = "--"+flag.Names()[0], flag.(cli.DocGenerationFlag).GetUsage()
	for _, alias := range flag.Names()[1:] {
		label = "-" + alias + ", " + label
	}
	// By the library's convention, the word in backquotes names the value.
	if parts := strings.Split(text, "`"); len(parts) == 3 {
		label, text = label+" "+parts[1], strings.Join(parts, "")
	}
	if duration, ok := flag.(*cli.DurationFlag); ok && duration.Value > 0 {
		text += fmt.Sprintf(" (default %s)", duration.Value)
	}
	return label, text
}

// hideLibraryHelp also keeps the library from taking an argument "h" or "help" for a command of its own.
func hideLibraryHelp(commands []*cli.Command) {
	for _, command := range commands {
		command.HideHelp = true
		hideLibraryHelp(command.Subcommands)
	}
}
