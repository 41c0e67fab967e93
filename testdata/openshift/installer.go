package main

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"text/template"
	"time"

	"k8s.io/apimachinery/pkg/util/yaml"
)

const firstRevision = 1

//go:embed pods
var pods embed.FS

// podValues fill in the templates in pods.
type podValues struct {
	master
	Masters                []master
	Revision               int
	Endpoints, Image, Role string
	Flags                  []string
}

func endpointsOf(nodes []master) string {
	var urls []string
	for _, node := range nodes {
		urls = append(urls, clientURL(node.IP))
	}
	return strings.Join(urls, ",")
}

// install plays the installer pods of one node: it writes the revision that the operator aims at it.
func install(args []string) error {
	values := podValues{Role: "etcd", Image: args[0]}
	values.master, values.Masters = parseMasters(args[1:])
	client, err := connect()
	if err != nil {
		return err
	}
	return forever(500*time.Millisecond, func(ctx context.Context) error {
		resource, err := get[etcdResource](ctx, client, etcdPath)
		for _, node := range resource.Status.Nodes {
			if node.Name != values.Name || node.Target == 0 || node.Target == values.Revision {
				continue
			}
			revision, err := get[revisionMap](ctx, client, revisionPath(node.Target))
			if err != nil {
				return err
			}
			values.Revision, values.Endpoints = node.Target, revision.Data.Endpoints
			log.Print("installing revision ", node.Target)
			return writePod("etcd.yaml", values)
		}
		return err
	})
}

// writePod writes a manifest as JSON under a .yaml name, and keeps a copy with its revision.
func writePod(name string, values podValues) error {
	var text bytes.Buffer
	if err := template.Must(template.ParseFS(pods, "pods/*")).ExecuteTemplate(&text, name, values); err != nil {
		return err
	}
	content, err := yaml.ToJSON(text.Bytes())
	if err != nil {
		return err
	}
	file := values.Role + "-pod.yaml"
	if err := writeFile(fmt.Sprintf("%s/%s-pod-%d/%s", resourceDir, values.Role, values.Revision, file), content); err != nil {
		return err
	}
	if err := os.Remove(manifestDir + "/" + file); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return writeFile(manifestDir+"/"+file, content)
}
