package etcdtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// Patience bounds every wait. It is generous, because test machines are busy.
const Patience = 2 * time.Minute

// Member is one etcd process on loopback. Its fields may be changed while it is stopped.
type Member struct {
	Name, DataDir      string
	PeerURL, ClientURL string
	// Flags come last, and so override the others.
	Flags []string

	t       testing.TB
	minor   string
	logFile string
	process *exec.Cmd
	exited  chan struct{}
}

// NewMember prepares a member, without starting it. It is killed when the test
// ends, and the end of its log is shown if the test failed.
func NewMember(t testing.TB, minor, name string, flags ...string) *Member {
	t.Helper()
	dir := t.TempDir()
	m := &Member{
		Name: name, DataDir: filepath.Join(dir, "data"), PeerURL: reserveURL(t), ClientURL: reserveURL(t),
		Flags: slices.Clone(flags), t: t, minor: minor, logFile: filepath.Join(dir, "log"),
	}
	t.Cleanup(func() {
		m.Kill()
		if log, _ := os.ReadFile(m.logFile); t.Failed() && len(log) > 0 {
			t.Logf("end of the log of %s:\n%s", name, log[max(0, len(log)-1500):])
		}
	})
	return m
}

// reserveURL picks a port below the kernel's ephemeral range. Holding the UDP
// port of the same number keeps other test processes off it while etcd is down.
func reserveURL(t testing.TB) string {
	t.Helper()
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 20000+rand.IntN(10000))
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if probe, err := net.Listen("tcp", address); err == nil && probe.Close() == nil {
			return "http://" + address
		}
	}
	t.Fatal("no free port on loopback")
	return ""
}

// MemberDir returns the directory that holds snap/ and wal/.
func (m *Member) MemberDir() string { return filepath.Join(m.DataDir, "member") }

// Start runs etcd, with extra flags for this run alone. It does not wait.
func (m *Member) Start(extra ...string) {
	m.t.Helper()
	log, err := os.OpenFile(m.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		m.t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(Binary(m.t, m.minor, "etcd"), slices.Concat([]string{
		"--name=" + m.Name, "--data-dir=" + m.DataDir, "--initial-cluster=" + m.Name + "=" + m.PeerURL,
		"--listen-peer-urls=" + m.PeerURL, "--initial-advertise-peer-urls=" + m.PeerURL,
		"--listen-client-urls=" + m.ClientURL, "--advertise-client-urls=" + m.ClientURL,
		"--heartbeat-interval=50", "--election-timeout=500", "--bcrypt-cost=4",
	}, m.Flags, extra)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, log, log
	if err := cmd.Start(); err != nil {
		m.t.Fatal(err)
	}
	exited := make(chan struct{})
	m.process, m.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
}

// Kill ends the process with SIGKILL, if there is one.
func (m *Member) Kill() { Cluster{m}.Kill() }

// Client returns a client of this member alone, closed when the test ends.
// login is nothing, or a user and a password.
func (m *Member) Client(login ...string) *clientv3.Client {
	m.t.Helper()
	config := clientv3.Config{
		Endpoints: []string{m.ClientURL}, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: Patience,
		})},
	}
	if len(login) > 0 {
		config.Username, config.Password = login[0], login[1]
	}
	var client *clientv3.Client
	Eventually(m.t, "connect to "+m.Name, func(context.Context) (err error) {
		client, err = clientv3.New(config)
		return err
	})
	m.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Wait returns once the member serves and has applied all that was committed.
func (m *Member) Wait() {
	m.t.Helper()
	client := m.Client()
	defer func() { _ = client.Close() }()
	Eventually(m.t, "wait for "+m.Name, func(ctx context.Context) error {
		select {
		case <-m.exited:
			m.t.Fatalf("%s exited: %v", m.Name, m.process.ProcessState)
		default:
		}
		// Only a server that is up can refuse for want of a login.
		if _, err := client.Get(ctx, "ready"); err != nil && !strings.Contains(err.Error(), "user name is empty") {
			return err
		}
		return nil
	})
}

// Starts runs etcd, and reports whether it comes to answer, or exits first.
func (m *Member) Starts() (answers bool) {
	m.t.Helper()
	m.Start()
	client := m.Client()
	Eventually(m.t, "start "+m.Name, func(ctx context.Context) error {
		select {
		case <-m.exited:
			return nil
		default:
		}
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := client.Status(ctx, m.ClientURL)
		answers = err == nil
		return err
	})
	return answers
}

// ServedAtStart runs etcd on a database that may be damaged, and returns every key that it serves. answers is false if
// etcd exits first, or hangs.
func (m *Member) ServedAtStart() (kvs []*mvccpb.KeyValue, answers bool) {
	m.t.Helper()
	m.Start()
	client := m.Client()
	ctx, cancel := context.WithTimeout(m.t.Context(), Patience/8)
	defer cancel()
	go func(exited <-chan struct{}) {
		select {
		case <-exited:
			cancel()
		case <-ctx.Done():
		}
	}(m.exited)
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if all, err := client.Get(ctx, "\x00", clientv3.WithFromKey()); err == nil {
			return all.Kvs, true
		}
	}
	return nil, false
}

// Cluster is members that know each other.
type Cluster []*Member

// NewCluster starts a cluster of members named m1, m2 and so on, and waits for it.
func NewCluster(t testing.TB, minor string, size int, flags ...string) Cluster {
	t.Helper()
	if size > 1 {
		// A busy machine must not cost the leader its place in mid-test.
		flags = append([]string{"--election-timeout=1500"}, flags...)
	}
	var c Cluster
	for i := range size {
		c = append(c, NewMember(t, minor, fmt.Sprintf("m%d", i+1), flags...))
	}
	for _, m := range c {
		m.Flags = append(m.Flags, c.InitialClusterFlag())
	}
	c.Start()
	return c
}

// InitialClusterFlag returns the --initial-cluster flag that names the members.
func (c Cluster) InitialClusterFlag() string {
	var peers []string
	for _, m := range c {
		peers = append(peers, m.Name+"="+m.PeerURL)
	}
	return "--initial-cluster=" + strings.Join(peers, ",")
}

// Start starts the members and waits until they serve.
func (c Cluster) Start() {
	c[0].t.Helper()
	for _, m := range c {
		m.Start()
	}
	for _, m := range c {
		m.Wait()
	}
}

// Kill ends all the members at once, as a power cut would but for the page cache.
func (c Cluster) Kill() {
	running := slices.DeleteFunc(slices.Clone(c), func(m *Member) bool { return m.process == nil })
	for _, m := range running {
		_ = m.process.Process.Kill()
	}
	for _, m := range running {
		<-m.exited
		m.process = nil
	}
}

// Eventually repeats try until it succeeds, and fails the test after Patience.
func Eventually(t testing.TB, what string, try func(context.Context) error) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(20 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		err := try(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: %v", what, err)
		}
	}
}
