package systemd

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/requorum/requorum/manifests/internal/hostfs"
	"github.com/requorum/requorum/manifests/internal/launch"
)

const maxFiles = 256

// Unit is a service with its drop-ins applied.
type Unit struct {
	launch.Command
	Name, Path, User string
	Enabled          bool
	// Remapped names a directive that gives the program other paths than the host's.
	Remapped string
	// Fault says why systemd could not start the unit. Argv is still filled in
	// as far as it can be, to tell whether anyone cares.
	Fault error

	fsys       *hostfs.FS
	sources    []*source
	envFiles   []*source
	directives map[string][]directive
	variables  map[string]variable
	exec       directive
	words      []word
	origins    []origin // one for each of Argv
	expands    bool     // whether $VARIABLES in exec are expanded
	specifiers map[string]string
	spent      int
}

// Load reads a unit, which may be named by an alias or without ".service".
func (c *Catalog) Load(name string) (*Unit, error) {
	name = c.canonical(strings.TrimSuffix(name, ".service") + ".service")
	paths, err := c.paths(name)
	switch {
	case err != nil:
		return nil, err
	case c.Masked(name):
		return nil, fmt.Errorf("%s is masked, or its file is empty; run \"systemctl unmask %[1]s\", or restore the file", name)
	case len(paths) > maxFiles:
		return nil, fmt.Errorf("%s has more than the limit of %d drop-ins", name, maxFiles)
	}
	u := &Unit{
		Name: name, Path: paths[0], Enabled: c.Enabled(name), fsys: c.fsys,
		directives: map[string][]directive{}, variables: map[string]variable{}, specifiers: map[string]string{},
	}
	for i, file := range paths {
		src, err := readSource(c.fsys, file)
		if i > 0 && hostfs.Missing(err) {
			continue // a link to nowhere
		}
		if err == nil {
			err = u.spend(len(src.Text))
		}
		if err != nil {
			return nil, err
		}
		// A template, and a drop-in for a family of units, belong to other services too.
		own := path.Base(file) == name || slices.Contains(c.allNames(name), strings.TrimSuffix(path.Base(path.Dir(file)), ".d"))
		src.editable = src.editable && own
		u.sources = append(u.sources, src)
		for _, d := range parseService(src) {
			if u.directives[d.key] = append(u.directives[d.key], d); d.value == "" {
				delete(u.directives, d.key)
			}
		}
	}
	u.Editor = editor{u}
	u.Fault = cmp.Or(u.readEnvironment(), u.readCommand(), u.readPlace())
	return u, nil
}

func (u *Unit) spend(bytes int) error {
	if u.spent += bytes; u.spent > launch.MaxBytes {
		return fmt.Errorf("%s is over the limit of 4 MiB, with its files read and its variables expanded", u.Name)
	}
	return nil
}

// Setting returns the value in effect of a directive that holds one value.
func (u *Unit) Setting(key string) (string, error) {
	all := u.directives[key]
	if len(all) == 0 {
		return "", nil
	}
	return u.specify(all[len(all)-1], all[len(all)-1].value)
}

func (u *Unit) readPlace() (err error) {
	for _, key := range []string{"RootDirectory", "RootImage", "BindPaths"} {
		if len(u.directives[key]) > 0 {
			u.Remapped = key
		}
	}
	var dir string
	u.HostPath = func(name string) string {
		if path.IsAbs(name) {
			return path.Clean(name)
		}
		return path.Join("/", dir, name)
	}
	if u.User, err = u.Setting("User"); err != nil {
		return err
	}
	if dir, err = u.Setting("WorkingDirectory"); err != nil {
		return err
	}
	if dir = strings.TrimPrefix(dir, "-"); dir == "~" {
		dir, err = u.home()
	}
	return err
}

func (u *Unit) home() (string, error) {
	if u.User == "" {
		return "/root", nil
	}
	passwd, _ := u.fsys.Read("/etc/passwd")
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && (fields[0] == u.User || fields[2] == u.User) {
			return fields[5], nil
		}
	}
	return "", fmt.Errorf("%s: user %q is not in /etc/passwd; write its home directory out in WorkingDirectory=", u.Path, u.User)
}

// Binary returns the host path of a program, searching as systemd does.
func (u *Unit) Binary(program string) string {
	if strings.Contains(program, "/") {
		return u.HostPath(program)
	}
	for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		if file := path.Join(dir, program); u.fsys.IsFile(file) {
			return file
		}
	}
	return ""
}

// Files returns every file that the unit's Editor might change or create.
func (u *Unit) Files() []string {
	files := []string{u.overridePath()}
	for _, src := range slices.Concat(u.sources, u.envFiles) {
		if src.editable {
			files = append(files, src.Path)
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}
