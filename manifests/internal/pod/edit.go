package pod

import (
	"strings"

	"github.com/requorum/requorum/manifests/internal/text"
	"github.com/requorum/requorum/manifests/internal/yamldoc"
)

type editor struct {
	container yamldoc.Node
	args      []yamldoc.Node
	implied   int // 1 when the program's name is not written in the manifest
}

func escape(value string) string { return strings.ReplaceAll(value, "$", "$$") }

func (e *editor) SetArg(i int, value string) (text.Edit, error) {
	return e.args[i-e.implied].Set(escape(value))
}

func (e *editor) RemoveArg(i int) (text.Edit, error) { return e.args[i-e.implied].Remove() }

func (e *editor) AppendArg(value string) (text.Edit, error) {
	list := e.container.Get("args")
	if len(list.Items()) == 0 {
		list = e.container.Get("command")
	}
	return list.AppendItem(escape(value))
}

func (e *editor) variable(name string) (found yamldoc.Node) {
	for _, entry := range e.container.Get("env").Items() {
		if entry.Get("name").String() == name {
			found = entry
		}
	}
	return found
}

func (e *editor) SetEnv(name, value string) (text.Edit, error) {
	switch entry := e.variable(name); {
	case !entry.Exists():
		return e.container.Get("env").AppendMapping(yamldoc.Pair{Key: "name", Value: name}, yamldoc.Pair{Key: "value", Value: escape(value)})
	case entry.Get("value").Exists() && !entry.Get("valueFrom").IsMapping():
		return entry.Get("value").Set(escape(value))
	default:
		return entry.Remove()
	}
}

func (e *editor) ClearEnv(name string) (text.Edit, error) { return e.variable(name).Remove() }
