package systemd

import (
	"path"
	"slices"
	"strings"
)

// Sources returns the files that another host needs to run this unit, the unit's
// own file last. They are named as the unit names them, not as links resolve.
func (u *Unit) Sources() []string {
	var files []string
	for _, d := range u.directives["EnvironmentFile"] {
		if pattern, err := u.specify(d, d.value); err == nil {
			files = append(files, u.fsys.Glob(strings.TrimPrefix(pattern, "-"))...)
		}
	}
	for _, src := range u.sources[1:] {
		switch dir := path.Dir(src.Path); {
		case path.Base(dir) == "service.d": // it is every service's
		case slices.Contains(searchPath, path.Dir(dir)):
			files = append(files, src.Path)
		default:
			files = append(files, path.Join(adminDir, u.Name+".d", path.Base(src.Path)))
		}
	}
	if !slices.Contains(searchPath, path.Dir(u.Path)) {
		return append(files, path.Join(adminDir, u.Name))
	}
	return append(files, u.Path)
}

// Helpers returns the programs that must succeed around the unit's start.
func (u *Unit) Helpers() (programs []string) {
	for _, d := range slices.Concat(u.directives["ExecCondition"], u.directives["ExecStartPre"], u.directives["ExecStartPost"]) {
		words, _ := splitWords(d.value, true)
		if len(words) == 0 {
			continue
		}
		first := words[0].value
		program := strings.TrimLeft(first, "@-:+!")
		mayFail := strings.Contains(first[:len(first)-len(program)], "-")
		if program, err := u.specify(d, program); err == nil && !mayFail {
			programs = append(programs, program)
		}
	}
	return programs
}
