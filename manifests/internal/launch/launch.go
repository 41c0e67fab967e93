// Package launch describes how a program is started, whatever starts it.
package launch

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/requorum/requorum/manifests/internal/text"
)

// Unknown marks a part of a value that exists only once the program runs.
const Unknown = "\x00"

// MaxBytes limits a command line and its environment with variables expanded.
const MaxBytes = 4 << 20

// Command is a command line and its environment, with variables expanded.
type Command struct {
	Argv []string
	Env  map[string]string
	// HostPath maps a path as the program sees it to the host's, or to "" when the host has none.
	HostPath func(string) string
	Editor   Editor
}

// Editor makes one change to the files that a Command came from. A change may
// only be a step towards what was asked, so read the result and ask again.
type Editor interface {
	SetArg(i int, value string) (text.Edit, error)
	RemoveArg(i int) (text.Edit, error)
	AppendArg(value string) (text.Edit, error)
	SetEnv(name, value string) (text.Edit, error)
	// ClearEnv unsets a variable, or empties it where that cannot be done.
	ClearEnv(name string) (text.Edit, error)
}

// These run the rest of their command line with its flags and paths unchanged.
var launchers = []string{
	"env", "nice", "ionice", "chrt", "taskset", "numactl", "nohup", "setsid", "tini", "dumb-init", "go-runner",
	"hyperkube", "watch-termination", "kubenswrapper",
}

var (
	versioned  = regexp.MustCompile(`-v?\d+(\.\d+)*$`)
	option     = regexp.MustCompile(`^(-|\d|\w+=)`)
	assignment = regexp.MustCompile(`^\w+=`)
)

// Name returns a program's name without its directory and version.
func Name(program string) string { return versioned.ReplaceAllString(path.Base(program), "") }

// Program returns the index in argv of the program that runs in the end, past
// launchers such as nice, or len(argv) when there is none.
func Program(argv []string) int {
	i := 0
	for i < len(argv) && (slices.Contains(launchers, Name(argv[i])) || i > 0 && option.MatchString(argv[i])) {
		i++
	}
	return i
}

// Assigns reports whether a launcher's argument sets a variable with this prefix.
func Assigns(argv []string, prefix string) bool {
	return slices.ContainsFunc(argv[:Program(argv)], func(arg string) bool {
		return strings.HasPrefix(arg, prefix) && assignment.MatchString(arg)
	})
}

// IsShell reports whether a program is a shell.
func IsShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "zsh", "ksh"}, Name(program))
}

var (
	substitution = regexp.MustCompile(`=\$\([^()\n]*\)`)
	comment      = regexp.MustCompile(`(?m)^\s*#.*$`)
	unquote      = strings.NewReplacer("\\\r\n", " ", "\\\n", " ", `"`, "", `'`, "")
	keywords     = []string{"exec", "then", "else", "do", "{", "!"}
)

// ScriptCommands returns roughly the commands of a shell script: enough to tell
// what it runs, and never enough to edit it.
func ScriptCommands(script string) [][]string {
	script = substitution.ReplaceAllString(unquote.Replace(comment.ReplaceAllString(script, "")), "=")
	var commands [][]string
	for _, line := range strings.FieldsFunc(script, func(r rune) bool { return strings.ContainsRune(";&|\n()`", r) }) {
		words := strings.Fields(line)
		for len(words) > 0 && (slices.Contains(keywords, words[0]) || option.MatchString(words[0])) {
			words = words[1:]
		}
		if words = words[Program(words):]; len(words) > 0 {
			commands = append(commands, words)
		}
	}
	return commands
}

// Flag is one flag of a command line.
type Flag struct {
	Name, Value string
	// At and ValueAt index the arguments. They are equal unless the value is an argument of its own.
	At, ValueAt int
}

// Flags parses argv from an index on, and also returns the indexes of arguments
// that belong to no flag. takesValue says whether a flag written without "="
// is followed by its value.
func Flags(argv []string, from int, takesValue func(name, next string) bool) (flags []Flag, stray []int) {
	for i := from; i < len(argv); i++ {
		name, value, joined := strings.Cut(argv[i], "=")
		if !strings.HasPrefix(name, "-") || strings.Trim(name, "-") == "" {
			stray = append(stray, i)
			continue
		}
		flag := Flag{Name: strings.TrimLeft(name, "-"), Value: value, At: i}
		switch {
		case joined:
		case i+1 < len(argv) && takesValue(flag.Name, argv[i+1]):
			i++
			flag.Value = argv[i]
		default:
			flag.Value = "true"
		}
		flag.ValueAt = i
		flags = append(flags, flag)
	}
	return flags, stray
}
