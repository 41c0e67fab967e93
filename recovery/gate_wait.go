package recovery

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"time"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/event"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/gate"
	"github.com/requorum/requorum/recovery/internal/openshift"
)

const gatePollInterval = 500 * time.Millisecond

// sourcePort makes one network error look like a new one at every try.
var sourcePort = regexp.MustCompile(`:\d+->`)

// GateWaitOptions describes a member that starts itself.
type GateWaitOptions struct {
	// Name, DataDir and OutputFile are required.
	Name, DataDir, OutputFile string
	// WALDir is set if the log is kept apart from DataDir.
	WALDir string
	// PeerURLs, if set, must be those that the member is admitted with.
	PeerURLs []string
	// DiscoverySRV and DiscoverySRVName find endpoints in DNS, as in etcd.
	DiscoverySRV, DiscoverySRVName string
	// Namespace is the ConfigMap's. Without a Kubeconfig, it is read as the pod's service account.
	Namespace string
	// Limit bounds the whole wait. Zero is no limit.
	Limit time.Duration
}

// GateWaitReport is the result of GateWait.
type GateWaitReport struct {
	// HasData says that the member needed no turn. The other fields are then empty.
	HasData        bool     `json:"hasData"`
	InitialCluster string   `json:"initialCluster"`
	Endpoints      []string `json:"endpoints"`
}

// GateWait blocks until the scaling gate names this member, unless it has data, and then writes its environment file.
// It dials the target's Endpoints and Kubeconfig from this machine, reads no host, and outlasts their outages.
func GateWait(ctx context.Context, target Target, options GateWaitOptions) (GateWaitReport, error) {
	if err := options.check(); err != nil {
		return GateWaitReport{}, err
	}
	hasData, err := gate.HasData(cmp.Or(options.WALDir, filepath.Join(options.DataDir, "member", "wal")))
	if err != nil {
		return GateWaitReport{}, fault.Usage("cannot tell whether this member has data: %w; run as a user that may read its data directory", err)
	}
	// A member with data starts even if the credentials are broken: the cluster may need it for its quorum.
	var env gate.Environment
	if !hasData {
		if env, err = options.awaitTurn(ctx, target); err != nil {
			return GateWaitReport{}, err
		}
	}
	if err := env.Save(options.OutputFile); err != nil {
		return GateWaitReport{}, fault.Usage("--output-file: %w", err)
	}
	return GateWaitReport{HasData: hasData, InitialCluster: env.InitialCluster, Endpoints: orEmpty(env.Endpoints)}, nil
}

func (o GateWaitOptions) check() error {
	switch {
	case o.Name == "":
		return fault.Usage("the member has no name; give --name, or set ETCD_NAME")
	case !gate.Spellable(o.Name):
		return fault.Usage("etcd cannot take the name %q in an initial cluster; choose one with no comma, equals sign or control character", o.Name)
	case o.DataDir == "":
		return fault.Usage("the member has no data directory; give --data-dir, or set ETCD_DATA_DIR")
	case o.OutputFile == "":
		return fault.Usage("give --output-file, the environment file that etcd will read")
	}
	for _, url := range o.PeerURLs {
		if err := gate.CheckURL(url); err != nil {
			return fault.Usage("--peer-url: %w", err)
		}
	}
	return nil
}

func (o GateWaitOptions) awaitTurn(ctx context.Context, target Target) (env gate.Environment, _ error) {
	dialer, err := target.redialer()
	defer dialer.close()
	if err != nil {
		return env, err
	}
	sources, err := o.sources(target, dialer)
	if err != nil {
		return env, err
	}
	if err := gate.CheckWritable(o.OutputFile); err != nil {
		return env, fault.Usage("--output-file: %w", err)
	}
	observe, began, told := event.Observer(target.Observe), time.Now(), ""
	_, err = observe.Step("gate", "wait until the scaling gate names "+o.Name, func() error {
		for {
			admission, err := sources.Ask(ctx, gate.Joiner{Name: o.Name, PeerURLs: o.PeerURLs})
			if err == nil {
				if env, err = admission.Environment(); err == nil {
					return nil
				}
			}
			dialer.hangUp()
			if reason := sourcePort.ReplaceAllString(err.Error(), "->"); reason != told && ctx.Err() == nil {
				told = reason
				observe.Tell(Event{Kind: StepWaiting, Step: "gate", Text: "its turn (" + told + ")"})
			}
			if o.Limit > 0 && time.Since(began) > o.Limit {
				return fmt.Errorf("the gate did not name %s within %s: %w", o.Name, o.Limit, err)
			}
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-time.After(gatePollInterval):
				dialer.reload()
			}
		}
	})
	return env, err
}

func (o GateWaitOptions) sources(target Target, dialer *redialer) (gate.Sources, error) {
	sources := gate.Sources{Endpoints: target.Endpoints, Etcd: dialer.at, Namespaces: []string{clients.SystemNamespace, openshift.Namespace}}
	if o.DiscoverySRV != "" {
		sources.Discovery = &gate.Discovery{Domain: o.DiscoverySRV, Suffix: o.DiscoverySRVName, TLSOnly: target.CACert != "" || target.Cert != ""}
	}
	if o.Namespace != "" {
		sources.Namespaces = []string{o.Namespace}
	}
	var login func() (clients.Kubeconfig, error)
	switch {
	case target.Kubeconfig != "":
		login = func() (clients.Kubeconfig, error) { return clients.ReadKubeconfig(target.Kubeconfig) }
		if _, err := login(); err != nil {
			return sources, fault.Usage("%w", err)
		}
	case o.Namespace == "" && (len(sources.Endpoints) > 0 || sources.Discovery != nil):
		return sources, nil
	case clients.InPod():
		login = clients.PodKubeconfig
	case o.Namespace != "":
		return sources, fault.Usage("--namespace needs --kubeconfig, as this is not a pod: KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set")
	default:
		return sources, fault.Usage("there is nowhere to look for the gate; give --endpoints, --discovery-srv or --kubeconfig")
	}
	// The files are read each time: a token may come late, and is rotated.
	sources.Kube = func() (*clients.Kube, error) {
		config, err := login()
		if err != nil {
			return nil, err
		}
		return config.Direct()
	}
	return sources, nil
}
