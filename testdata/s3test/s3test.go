// Package s3test gives tests a real S3 server: SeaweedFS, with all its ports on loopback.
package s3test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/requorum/requorum/testdata/etcdtest"
)

// What every server is set up with.
const (
	Bucket    = "backups"
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
	Region    = "us-east-1"
)

// Server is one SeaweedFS process. It is killed when the test ends.
type Server struct {
	// URL is plain HTTP. SecureURL has a certificate that only CAFile vouches for.
	URL, SecureURL, CAFile string

	prefix []string
}

// Start runs the server, and returns once Bucket takes writes. It needs curl.
// With a prefix such as "rig bastion", the server listens on the loopback that commands under that prefix see.
func Start(t testing.TB, prefix ...string) *Server {
	t.Helper()
	weed := filepath.Join(cmp.Or(os.Getenv("RIG_HOME"), "/var/tmp/rig"), "cache", "seaweedfs", "bin", "weed")
	for _, program := range []string{weed, "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("%v; run \"make rig\"", err)
		}
	}
	dir := t.TempDir()
	listeners := []string{"s3.port", "s3.port.https", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"}
	first := freePorts(t, len(listeners))
	s := &Server{URL: fmt.Sprint("http://127.0.0.1:", first), SecureURL: fmt.Sprint("https://127.0.0.1:", first+1), CAFile: filepath.Join(dir, "cert.pem"), prefix: prefix}
	writeCertificate(t, s.CAFile, filepath.Join(dir, "key.pem"))
	identities := fmt.Sprintf(`{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin"]}]}`, AccessKey, SecretKey)
	write(t, filepath.Join(dir, "s3.json"), []byte(identities))
	args := []string{
		weed, "-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0",
		"-s3", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-s3.config=" + filepath.Join(dir, "s3.json"),
		"-s3.cert.file=" + s.CAFile, "-s3.key.file=" + filepath.Join(dir, "key.pem"),
	}
	for i, flag := range listeners {
		args = append(args, fmt.Sprintf("-%s=%d", flag, first+i))
	}
	s.run(t, dir, args)
	t.Cleanup(func() { removeSockets(first, len(listeners)) })
	etcdtest.Eventually(t, "the S3 server", func(ctx context.Context) error {
		_ = s.request(ctx, "PUT", Bucket) // the write below shows whether it exists
		return cmp.Or(s.request(ctx, "PUT", Bucket+"/ready", "--data-binary", "yes"), s.request(ctx, "DELETE", Bucket+"/ready"))
	})
	return s
}

// Env returns the variables that lead a client to the server, and to nothing else.
func (s *Server) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.URL, "AWS_ENDPOINT_URL_S3=" + s.URL, "AWS_REGION=" + Region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=",
		"AWS_PROFILE=", "AWS_CA_BUNDLE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

func (s *Server) command(ctx context.Context, args ...string) *exec.Cmd {
	args = slices.Concat(s.prefix, args)
	return exec.CommandContext(ctx, args[0], args[1:]...)
}

func (s *Server) run(t testing.TB, dir string, args []string) {
	t.Helper()
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := s.command(context.Background(), args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the group, as a prefix may fork
		_ = cmd.Wait()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("end of the log of SeaweedFS:\n%s", text[max(0, len(text)-1500):])
		}
	})
}

// request uses curl, which can run under the prefix.
func (s *Server) request(ctx context.Context, method, path string, more ...string) error {
	out, err := s.command(ctx, append([]string{
		"curl", "-sS", "--fail-with-body", "--noproxy", "*", "-X", method, "--aws-sigv4", "aws:amz:" + Region + ":s3", "--user", AccessKey + ":" + SecretKey,
		"-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-H", "Content-Type: text/plain", s.URL + "/" + path,
	}, more...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s %s: %w: %s", method, path, err, strings.TrimSpace(string(out)))
	}
	return nil
}

// freePorts returns the first of a run of ports, above etcdtest's and below the kernel's ephemeral ones.
func freePorts(t testing.TB, count int) int {
	t.Helper()
search:
	for range 100 {
		first := 30000 + rand.IntN(2700)
		for port := first; port < first+count; port++ {
			listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
			if err != nil {
				continue search
			}
			listener.Close()
		}
		return first
	}
	t.Fatal("no free ports on loopback")
	return 0
}

// removeSockets removes what SeaweedFS puts in /tmp for each of its ports.
func removeSockets(first, count int) {
	for port := first; port < first+count; port++ {
		sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-%d.sock", port))
		for _, socket := range sockets {
			_ = os.Remove(socket)
		}
	}
}
