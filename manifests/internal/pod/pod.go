// Package pod reads and edits static pod manifests.
package pod

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/requorum/requorum/manifests/internal/hostfs"
	"github.com/requorum/requorum/manifests/internal/launch"
	"github.com/requorum/requorum/manifests/internal/yamldoc"
)

const maxContainers = 100

// Pod is one static pod manifest.
type Pod struct {
	Path, Namespace, Name string
	Annotations           map[string]string
	Containers            []Container
}

// Container is one of a pod's long-running containers.
type Container struct {
	launch.Command
	Name, Image, User string
}

// Container returns the container with this name, or nil.
func (p *Pod) Container(name string) *Container {
	for i := range p.Containers {
		if p.Containers[i].Name == name {
			return &p.Containers[i]
		}
	}
	return nil
}

// Read reads a manifest.
func Read(fsys *hostfs.FS, file string) (*Pod, error) {
	root, err := yamldoc.Read(fsys, file)
	if err != nil {
		return nil, err
	}
	spec := root.Get("spec")
	containers := spec.Get("containers").Items()
	switch {
	case root.Get("kind").String() != "Pod" || len(containers) == 0:
		return nil, fmt.Errorf("%s is not a manifest of kind Pod with a container", file)
	case len(containers) > maxContainers:
		return nil, fmt.Errorf("%s has more than the limit of %d containers", file, maxContainers)
	}
	p := &Pod{
		Path:        file,
		Namespace:   cmp.Or(root.Get("metadata", "namespace").String(), "default"),
		Name:        root.Get("metadata", "name").String(),
		Annotations: map[string]string{},
	}
	for _, annotation := range root.Get("metadata", "annotations").Fields() {
		p.Annotations[annotation.Key()] = annotation.String()
	}
	volumes := map[string]string{}
	for _, volume := range spec.Get("volumes").Items() {
		volumes[volume.Get("name").String()] = volume.Get("hostPath", "path").String()
	}
	vars := &variables{budget: launch.MaxBytes}
	for _, node := range containers {
		c, err := readContainer(node, volumes, vars)
		if err != nil {
			return nil, err
		}
		c.User = cmp.Or(c.User, spec.Get("securityContext", "runAsUser").String())
		p.Containers = append(p.Containers, c)
	}
	if vars.budget < 0 {
		return nil, fmt.Errorf("%s: its $(VARIABLES) expand past the limit of 4 MiB", file)
	}
	return p, nil
}

func readContainer(node yamldoc.Node, volumes map[string]string, vars *variables) (Container, error) {
	for _, key := range []string{"command", "args", "env", "volumeMounts"} {
		if list := node.Get(key); list.IsMapping() || list.String() != "" {
			return Container{}, fmt.Errorf("%s: %q must be a list", list.Where(), key)
		}
	}
	vars.values = map[string]string{}
	for _, entry := range node.Get("env").Items() {
		value := vars.expand(entry.Get("value").String())
		if entry.Get("valueFrom").IsMapping() {
			value = launch.Unknown
		}
		vars.values[entry.Get("name").String()] = value
	}
	edit := &editor{container: node, args: append(node.Get("command").Items(), node.Get("args").Items()...)}
	c := Container{Name: node.Get("name").String(), Image: node.Get("image").String(), User: node.Get("securityContext", "runAsUser").String()}
	for _, arg := range edit.args {
		if arg.IsMapping() || arg.IsList() {
			return Container{}, fmt.Errorf("%s: an argument must be text; put quotes around it", arg.Where())
		}
		c.Argv = append(c.Argv, vars.expand(arg.String()))
	}
	if len(node.Get("command").Items()) == 0 && (len(c.Argv) == 0 || strings.HasPrefix(c.Argv[0], "-")) {
		// The image's entry point runs, and images are named after it.
		c.Argv = append([]string{ImageName(c.Image)}, c.Argv...)
		edit.implied = 1
	}
	c.Env, c.Editor, c.HostPath = vars.values, edit, mounts(node, volumes, vars)
	return c, nil
}

func mounts(node yamldoc.Node, volumes map[string]string, vars *variables) func(string) string {
	type source struct{ volume, subPath string }
	sources := map[string]source{}
	for _, mount := range node.Get("volumeMounts").Items() {
		sources[path.Join("/", mount.Get("mountPath").String())] = source{
			volume:  volumes[mount.Get("name").String()],
			subPath: cmp.Or(mount.Get("subPath").String(), vars.expand(mount.Get("subPathExpr").String())),
		}
	}
	workingDir := node.Get("workingDir").String()
	return func(name string) string {
		if !path.IsAbs(name) {
			name = path.Join("/", workingDir, name)
		}
		name = path.Clean(name) + "/"
		longest := ""
		for mount := range sources {
			if len(mount) > len(longest) && strings.HasPrefix(name, strings.TrimSuffix(mount, "/")+"/") {
				longest = mount
			}
		}
		from := sources[longest]
		if from.volume == "" || strings.Contains(from.subPath, launch.Unknown) {
			return ""
		}
		return path.Join("/", from.volume, from.subPath, name[len(longest):])
	}
}

type variables struct {
	values map[string]string
	budget int
}

var reference = regexp.MustCompile(`\$\$|\$\([^)$]*\)`)

// expand follows Kubernetes: "$$" is "$", and an unknown $(NAME) stays as it is.
func (v *variables) expand(s string) string {
	return reference.ReplaceAllStringFunc(s, func(match string) string {
		if match == "$$" {
			return "$"
		}
		value, known := v.values[match[2:len(match)-1]]
		if v.budget -= len(value); !known || v.budget < 0 {
			return match
		}
		return value
	})
}

var (
	architecture = regexp.MustCompile(`-(amd64|arm64|arm|ppc64le|s390x)$`)
	tagVersion   = regexp.MustCompile(`^v?(\d+\.\d+\.\d+)`)
)

func splitImage(image string) (name, tag string) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ = strings.Cut(path.Base(image), ":")
	return name, tag
}

// ImageName returns "etcd" for "example.com/etcd-amd64:3.6.4-0".
func ImageName(image string) string {
	name, _ := splitImage(image)
	return architecture.ReplaceAllString(name, "")
}

// ImageVersion returns "3.6.4" for "example.com/etcd:3.6.4-0", or "".
func ImageVersion(image string) string {
	_, tag := splitImage(image)
	if match := tagVersion.FindStringSubmatch(tag); match != nil {
		return match[1]
	}
	return ""
}
