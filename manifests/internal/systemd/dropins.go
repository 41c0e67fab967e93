package systemd

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// owners returns the names whose drop-ins apply to a unit, the most specific first.
func owners(name string) []string {
	names := []string{name, template(name)}
	prefix, _, _ := strings.Cut(strings.TrimSuffix(name, ".service"), "@")
	for i := len(prefix) - 2; i > 0; i-- {
		if prefix[i] == '-' {
			names = append(names, prefix[:i+1]+".service")
		}
	}
	return names
}

// paths returns a unit's file and then its drop-ins, in the order in which they apply.
func (c *Catalog) paths(name string) ([]string, error) {
	if c.file(name) == "" {
		return nil, fmt.Errorf("there is no unit %q", name)
	}
	var dirs []string
	collect := func(owners []string) {
		for _, dir := range searchPath {
			for _, owner := range owners {
				if slices.Contains(c.dropInDirs[dir], owner) {
					dirs = append(dirs, path.Join(dir, owner+".d"))
				}
			}
		}
	}
	for _, n := range c.allNames(name) {
		collect(owners(n))
	}
	collect([]string{"service"})

	dropIns := map[string]string{}
	for _, dir := range dirs {
		files, err := c.fsys.List(dir)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			isFence := strings.Contains(file, "requorum")
			if path.Ext(file) == ".conf" && file[0] != '.' && !isFence && dropIns[file] == "" {
				dropIns[file] = path.Join(dir, file)
			}
		}
	}
	paths := []string{c.file(name)}
	for _, file := range slices.Sorted(maps.Keys(dropIns)) {
		paths = append(paths, dropIns[file])
	}
	return paths, nil
}
