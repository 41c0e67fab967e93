package main

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/requorum/requorum/cmd/requorum/internal/console"
	"github.com/requorum/requorum/recovery"
	"github.com/urfave/cli/v2"
)

type manifestsDocument struct {
	Members []recovery.Manifest `json:"members"`
	Error   string              `json:"error,omitempty"`
}

func (p *program) manifestsCommand() *cli.Command {
	settingFlags := func(own ...cli.Flag) []cli.Flag {
		return append([]cli.Flag{
			&cli.StringSliceFlag{Name: "set", Usage: "give etcd this setting, as `FLAG=VALUE`, such as snapshot-count=5000"},
			&cli.StringSliceFlag{Name: "unset", Usage: "take these `FLAGS` out, so that etcd uses its defaults"},
		}, own...)
	}
	return &cli.Command{
		Name:  "manifests",
		Usage: "show, render or roll out etcd's configuration",
		Subcommands: []*cli.Command{
			{Name: "show", Usage: "show what each member's configuration says", ArgsUsage: "[MEMBER...]", Flags: surveyFlags(), Action: p.showManifests},
			{
				Name: "render", Usage: "show, as a diff, what it should say", ArgsUsage: "[MEMBER...]", Flags: surveyFlags(settingFlags()...), Action: p.renderManifests,
				Description: "That is the complete member list, the state \"existing\", no force-new-cluster, and whatever --set and --unset ask for. It changes nothing.",
			},
			{
				Name: "rollout", Usage: "apply that diff, one member at a time", ArgsUsage: "[MEMBER...]", Action: p.rollout,
				Flags: changeFlags(settingFlags(switchFlag("accept-downtime", "allow a restart in a cluster of one or two voters"))...),
				Description: "Restarts the followers and then the leader, each only when the cluster can spare it. " +
					"A member that does not come up within --timeout is rolled back. Running it again finishes an interrupted rollout.",
			},
		},
	}
}

func renderOptions(c *cli.Context) (recovery.RenderOptions, error) {
	options := recovery.RenderOptions{Members: c.Args().Slice(), Set: map[string]string{}}
	for _, setting := range c.StringSlice("set") {
		name, value, found := strings.Cut(setting, "=")
		name = strings.TrimLeft(name, "-")
		if !found {
			return options, usage(c, "--set takes FLAG=VALUE, such as snapshot-count=5000 or enable-pprof=true")
		}
		if earlier, twice := options.Set[name]; twice && earlier != value {
			return options, usage(c, "--set gives %s two values; a list is one value, with commas", name)
		}
		options.Set[name] = value
	}
	for _, name := range commaList(c, "unset") {
		options.Unset = append(options.Unset, strings.TrimLeft(name, "-"))
	}
	return options, nil
}

func (p *program) showManifests(c *cli.Context) error {
	return p.withTarget(c, func(target recovery.Target) error {
		members, err := recovery.ShowManifests(c.Context, target, c.Args().Slice()...)
		for _, m := range members {
			showManifestHeading(p.out, m)
			for _, name := range slices.Sorted(maps.Keys(m.Settings)) {
				p.out.Item(console.Plain, "  ", name+"="+m.Settings[name])
			}
		}
		writeJSON(p, manifestsDocument{members, errorText(err)})
		return err
	})
}

func (p *program) renderManifests(c *cli.Context) error {
	options, err := renderOptions(c)
	if err != nil {
		return err
	}
	return p.withTarget(c, func(target recovery.Target) error {
		members, err := recovery.RenderManifests(c.Context, target, options)
		showDiffs(p.out, members)
		writeJSON(p, manifestsDocument{members, errorText(err)})
		return err
	})
}

func showManifestHeading(page *console.Page, m recovery.Manifest) {
	heading := m.Name
	if m.Service != nil {
		heading += ": " + cmp.Or(m.Service.Unit, m.Service.Path)
	}
	page.Heading(console.Plain, heading)
	switch {
	case m.Problem != "":
		page.Item(console.Bad, "  ! ", m.Problem)
	case m.UnfinishedRun != "":
		page.Item(console.Caution, "  ! ", "Rollout "+m.UnfinishedRun+" rewrote it, and did not see it come up.")
	case m.Outdated:
		page.Item(console.Caution, "  ! ", "Its process was started before its files last changed.")
	}
}

func showDiffs(page *console.Page, members []recovery.Manifest) {
	for _, m := range members {
		showManifestHeading(page, m)
		if page.Diff(m.Diff); m.Status == "unchanged" && m.Problem == "" {
			page.Item(console.Plain, "  ", "No change.")
		}
	}
}
