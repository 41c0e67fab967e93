package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/requorum/requorum/recovery"
	"github.com/urfave/cli/v2"
)

type usageError struct{ error }

func (usageError) Is(target error) bool { return target == recovery.ErrUsage }

type refusal struct{ error }

func (refusal) Is(target error) bool { return target == recovery.ErrRefused }

func usage(c *cli.Context, format string, args ...any) error {
	return usageError{fmt.Errorf("%s; see \"%s --help\"", fmt.Sprintf(format, args...), c.Command.HelpName)}
}

func badFlag(c *cli.Context, err error, _ bool) error {
	// Go's flag package names every flag with one dash.
	text := strings.NewReplacer("flag provided but not defined: -", "there is no flag --", "flag needs an argument: -", "a value is missing after --", "for flag -", "for --").Replace(err.Error())
	return usage(c, "%s", text)
}

// chooseCommand is the action of a command that only holds others.
func chooseCommand(c *cli.Context) error {
	if !c.Args().Present() {
		return cli.ShowSubcommandHelp(c)
	}
	return usage(c, "there is no command %q", c.Args().First())
}

func noArguments(c *cli.Context) error {
	if c.Args().Present() {
		return usage(c, "%q is not expected here", c.Args().First())
	}
	return nil
}

func allCommands(commands []*cli.Command) []*cli.Command {
	all := slices.Clone(commands)
	for _, command := range commands {
		all = append(all, allCommands(command.Subcommands)...)
	}
	return all
}

// normalize orders arguments as commands, flags, then the rest, because the library
// stops reading flags at the first other word. It also reports whether JSON is wanted, as even a usage error must know.
func normalize(app *cli.App, args []string) (_ []string, json bool) {
	if len(args) == 1 && args[0] == "--version" {
		return []string{"version"}, false
	}
	var path, flags, rest []string
	candidates := app.Commands
	for ; len(args) > 0; args = args[1:] {
		word := args[0]
		if word == "--" {
			rest = append(rest, args[1:]...)
			break
		}
		if len(word) < 2 || word[0] != '-' {
			if i := slices.IndexFunc(candidates, func(c *cli.Command) bool { return c.HasName(word) }); i >= 0 && rest == nil {
				path, candidates = append(path, word), candidates[i].Subcommands
			} else {
				rest = append(rest, word)
			}
			continue
		}
		flags = append(flags, word)
		name, value, inline := strings.Cut(strings.TrimLeft(word, "-"), "=")
		if name == jsonFlag {
			parsed, _ := strconv.ParseBool(value)
			json = parsed || !inline
		}
		if takesValue(app, name) && !inline && len(args) > 1 {
			args = args[1:]
			flags = append(flags, args[0])
		}
	}
	switch {
	case len(rest) == 0:
		return slices.Concat(path, flags), json
	case len(candidates) > 0:
		return slices.Concat(path, rest), json // an unknown command is the error, not the flags meant for it
	}
	return slices.Concat(path, flags, []string{"--"}, rest), json
}

func takesValue(app *cli.App, name string) bool {
	for _, command := range allCommands(app.Commands) {
		for _, flag := range command.Flags {
			if _, isSwitch := flag.(*cli.BoolFlag); !isSwitch && slices.Contains(flag.Names(), name) {
				return true
			}
		}
	}
	return false
}

// commaList reads a flag that is repeated, or holds a comma list, or both.
func commaList(c *cli.Context, name string) (items []string) {
	for _, value := range c.StringSlice(name) {
		for item := range strings.SplitSeq(value, ",") {
			items = append(items, strings.TrimSpace(item))
		}
	}
	return items
}

var errNoTerminal = refusal{errors.New("there is no terminal to confirm on, so nothing was changed; add --yes to go ahead, or --dry-run to see the plan")}
