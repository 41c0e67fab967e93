package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "print a completion script for bash, zsh or fish",
		ArgsUsage:   "SHELL",
		Description: "For example: source <(requorum completion bash)",
		Action: func(c *cli.Context) error {
			var script string
			var err error
			switch strings.Join(c.Args().Slice(), " ") {
			case "bash":
				script = bashCompletion(c.App)
			case "zsh":
				script = "autoload -U +X bashcompinit && bashcompinit\n" + bashCompletion(c.App)
			case "fish":
				script, err = c.App.ToFishCompletion()
			default:
				return usage(c, "name one shell: bash, zsh or fish")
			}
			fmt.Fprint(c.App.Writer, script)
			return err
		},
	}
}

// bashCompletion lists the words in the script itself, so that pressing Tab never runs a command that changes hosts.
func bashCompletion(app *cli.App) string {
	var cases strings.Builder
	var describe func(path string, command *cli.Command)
	describe = func(path string, command *cli.Command) {
		words, flags := []string{}, []string{"--help"}
		if command.Name == "completion" {
			words = []string{"bash", "fish", "zsh"}
		}
		for _, sub := range command.Subcommands {
			words = append(words, sub.Name)
			describe(path+sub.Name+" ", sub)
		}
		for _, flag := range command.Flags {
			flags = append(flags, "--"+flag.Names()[0])
		}
		fmt.Fprintf(&cases, "    %q*) choices=%q flags=%q ;;\n", path, strings.Join(words, " "), strings.Join(flags, " "))
	}
	describe("", &cli.Command{Subcommands: app.Commands})
	return `_requorum() {
  local choices flags
  case "${COMP_WORDS[*]:1:$((COMP_CWORD - 1))} " in
` + cases.String() + `  esac
  # With no choices, as after --inventory, the shell offers files.
  case "${COMP_WORDS[COMP_CWORD]}" in -*) choices=$flags ;; esac
  COMPREPLY=($(compgen -W "$choices" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _requorum requorum
`
}
