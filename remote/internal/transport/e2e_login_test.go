//go:build e2e && linux

package transport

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
)

func keygen(t *testing.T, path string, args ...string) (public string) {
	t.Helper()
	run(t, "ssh-keygen", append([]string{"-q", "-N", "", "-f", path}, args...)...)
	return run(t, "cat", path+".pub")
}

func startAgent(t *testing.T, s *site, keyFiles ...string) {
	t.Helper()
	socket := s.dir + "/agent"
	cmd := exec.Command("ssh-agent", "-D", "-a", socket)
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	eventually(t, "ssh-agent listens", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	t.Setenv("SSH_AUTH_SOCK", socket)
	run(t, "ssh-add", keyFiles...)
}

func TestE2EConfigAgreesWithOpenSSH(t *testing.T) {
	s := prepareSite(t)
	write(t, s.ssh("conf.d/10 a.conf"), "Host db-?\t!db-9\r\n  HostName=%h.Example.org\r\n  Port 2200 # note\r\n")
	write(t, s.ssh("conf.d/.hidden.conf"), "Port 1\n")
	write(t, s.ssh("inner"), "User inner\nHost *\n  HostKeyAlias shared\n")
	write(t, s.ssh("config"), `Include "conf.d/*.conf" ~/.ssh/absent
Host web cp*
  Include inner
  Port = 2201
Match host *.example.org !user guest
  User "match"
Match originalhost db-9,x localuser root
  HostName 10.0.0.9
Match final host 10.0.0.*
  Port 2202
Host *
  User last
  ConnectTimeout 1m5s
`)
	d := newDialer(t, Options{})
	for _, dest := range []string{"db-1", "db-9", "db-10", "guest@db-2", "web", "cp3", "CP3", "x", "10.0.0.1"} {
		h, err := d.resolve(0, dest, "")
		check(t, err)
		want := "\n" + run(t, "ssh", "-TG", dest)
		lines := []string{"user " + h.User, "hostname " + h.HostName, "port " + strconv.Itoa(h.Port), fmt.Sprint("connecttimeout ", h.ConnectTimeout.Seconds())}
		if h.HostKeyAlias != "" || strings.Contains(want, "\nhostkeyalias ") {
			lines = append(lines, "hostkeyalias "+h.HostKeyAlias)
		}
		for _, line := range lines {
			if !strings.Contains(want, "\n"+line+"\n") {
				t.Errorf("%s: ssh -G does not say %q", dest, line)
			}
		}
	}
}

func TestE2EAliasAndDiscoveredHost(t *testing.T) {
	s := newSite(t, "AllowUsers ops")
	check(t, os.Rename(s.ssh("id_ed25519"), s.ssh("cluster key")))
	write(t, s.ssh("config"), "Include cluster\n")
	write(t, s.ssh("cluster"), "Host cp1\n HostName 127.0.0.1\n Port 2222\n User ops\n IdentityFile \"%d/.ssh/cluster key\"\n")
	d := newDialer(t, Options{})
	dial(t, d, "cp1", "")
	dial(t, d, "127.0.0.2", "cp1")
	wantError(t, dialError(t, d, "127.0.0.2"), ErrRefused, "refused the login as root", "ssh -A", "--identity", "--ssh-user")
	wantError(t, dialError(t, d, "127.0.0.2:23"), ErrUnreachable, "connection refused")
	wantError(t, dialError(t, d, "cp9"), ErrUnreachable, "cannot look up")
}

func TestE2EAgentWithMoreKeysThanMaxAuthTries(t *testing.T) {
	s := newSite(t)
	var files []string
	for i := range 8 {
		files = append(files, newKey(t).save(t, fmt.Sprintf("%s/key%d", s.dir, i)))
	}
	s.authorize(t, keygen(t, s.dir+"/rsa", "-t", "rsa", "-b", "2048"))
	startAgent(t, s, append(files, s.dir+"/rsa")...)
	dialer := newDialer(t, Options{})
	dial(t, dialer, "127.0.0.1", "")
	dial(t, dialer, "127.0.0.2", "")
	if n := strings.Count(s.log(), "maximum authentication attempts"); n != 1 {
		t.Errorf("ran into MaxAuthTries %d times, want once: the key that worked should come first", n)
	}

	write(t, s.ssh("config"), "IdentitiesOnly yes\n")
	wantError(t, dialError(t, newDialer(t, Options{}), "127.0.0.1"), ErrRefused, "keys offered: 1")
	dial(t, newDialer(t, Options{Identities: []string{s.dir + "/rsa.pub"}}), "127.0.0.1", "")
}

func TestE2EPassphrases(t *testing.T) {
	s := newSite(t)
	keygen(t, s.ssh("other"), "-t", "ed25519", "-a", "1", "-N", "unused")
	s.authorize(t, keygen(t, s.ssh("right"), "-t", "ed25519", "-a", "1", "-N", "open sesame"))
	identities := []string{s.ssh("other"), s.ssh("right")}
	wantError(t, dialError(t, newDialer(t, Options{Identities: identities}), "127.0.0.1"), ErrRefused, "right needs a passphrase", "ssh-add")

	p := &person{answers: []string{"typo", "open sesame"}}
	dialAll(t, newDialer(t, Options{Identities: identities, Prompter: p}), "127.0.0.1", "127.0.0.2", "127.0.0.3")
	p.wantAsked(t, "right", "Wrong passphrase")

	s.authorize(t, keygen(t, s.ssh("pem"), "-t", "ecdsa", "-m", "PEM", "-N", "open sesame"))
	check(t, os.Remove(s.ssh("pem.pub")))
	p = &person{answers: []string{"open sesame"}}
	dial(t, newDialer(t, Options{Identities: []string{s.ssh("pem")}, Prompter: p}), "127.0.0.1", "")
	p.wantAsked(t, "pem")
}

func TestE2ECertificates(t *testing.T) {
	s := prepareSite(t)
	ca := keygen(t, s.dir+"/ca", "-t", "ed25519")
	s.authorize(t, "")
	keygen(t, s.ssh("id_rsa"), "-t", "rsa", "-b", "2048")
	run(t, "ssh-keygen", "-s", s.dir+"/ca", "-I", "user", "-n", "ops", s.ssh("id_rsa.pub"))
	run(t, "ssh-keygen", "-s", s.dir+"/ca", "-I", "host", "-h", "-n", "127.0.0.1", write(t, s.dir+"/host.pub", s.hostKey.line()))
	write(t, s.ssh("known_hosts"), "@cert-authority 127.* "+ca)
	s.start(t, "TrustedUserCAKeys "+s.dir+"/ca.pub", "HostCertificate "+s.dir+"/host-cert.pub")

	dial(t, newDialer(t, Options{}), "ops@127.0.0.1", "")
	wantError(t, dialError(t, newDialer(t, Options{}), "ops@127.0.0.2"), ErrRefused, "certificate is no good")

	startAgent(t, s, s.ssh("id_rsa"))
	check(t, os.Rename(s.ssh("id_rsa-cert.pub"), s.dir+"/moved"))
	dial(t, newDialer(t, Options{}), "ops@127.0.0.1:2222", "")
	dial(t, newDialer(t, Options{ConfigFile: write(t, s.dir+"/c", "IdentityAgent none\nCertificateFile "+s.dir+"/moved")}), "ops@127.0.0.1", "")

	write(t, s.ssh("known_hosts"), "@cert-authority 127.* "+ca+"@revoked * "+ca)
	wantError(t, dialError(t, newDialer(t, Options{}), "ops@127.0.0.1"), ErrRefused, "revoked")
}

func TestE2EPasswordLogin(t *testing.T) {
	for method, prompt := range map[string]string{"PasswordAuthentication": "Password for pat@", "KbdInteractiveAuthentication": "(pat@127.0.0.1) Password:"} {
		t.Run(method, func(t *testing.T) {
			newSite(t, method+" yes").authorize(t, "")
			wantError(t, dialError(t, newDialer(t, Options{}), "pat@127.0.0.1"), ErrRefused, "no terminal")
			p := &person{answers: []string{"typo", password}}
			d := newDialer(t, Options{Prompter: p, SudoPassword: password})
			dial(t, d, "pat@127.0.0.1", "")
			dial(t, d, "pat@127.0.0.1", "")
			p.wantAsked(t, prompt, prompt)
		})
	}
}

func TestE2EHostKeys(t *testing.T) {
	s := prepareSite(t)
	ecdsa := keygen(t, s.dir+"/ecdsa", "-t", "ecdsa")
	rsa := keygen(t, s.dir+"/rsa", "-t", "rsa", "-b", "2048")
	s.start(t, "HostKey "+s.dir+"/ecdsa", "HostKey "+s.dir+"/rsa")
	known := write(t, s.ssh("known_hosts"), "127.0.0.1 "+ecdsa+"[127.0.0.2]:2222 "+rsa+"127.0.0.3 "+newKey(t).line())
	run(t, "ssh-keygen", "-H", "-f", known)
	write(t, s.ssh("config"), "HashKnownHosts yes\n")

	d := newDialer(t, Options{})
	dial(t, d, "127.0.0.1", "")
	dial(t, d, "127.0.0.2:2222", "")
	fingerprint := ssh.FingerprintSHA256(s.hostKey.PublicKey())
	wantError(t, dialError(t, d, "127.0.0.4"), ErrRefused, fingerprint, "not in known_hosts")

	p := &person{answers: []string{"no", "yes"}}
	d = newDialer(t, Options{Prompter: p})
	wantError(t, dialError(t, d, "127.0.0.3"), ErrRefused, "has changed", "known_hosts:3", "ssh-keygen -R '127.0.0.3'")
	wantError(t, dialError(t, d, "127.0.0.4"), ErrRefused, "did not trust")
	dial(t, d, "127.0.0.5:2222", "")
	p.wantAsked(t, fingerprint, fingerprint)
	run(t, "ssh", "-oBatchMode=yes", "-oUpdateHostKeys=no", "-p2222", "127.0.0.5", "true")
	if strings.Contains(run(t, "cat", known), "127.0.0.5") {
		t.Error("the new entry is not hashed")
	}
}

func TestE2EJumpHosts(t *testing.T) {
	s := newSite(t, "PermitOpen 127.0.0.2:2222 127.0.0.3:22 127.0.0.4:22 127.0.0.5:23")
	write(t, s.ssh("config"), "Host edge\n HostName 127.0.0.1\n User guest\nHost 127.0.0.3 127.0.0.4\n ProxyJump edge,tty@127.0.0.2:2222\n")
	dialAll(t, newDialer(t, Options{}), "127.0.0.3", "127.0.0.4")
	for _, user := range []string{"guest", "tty"} {
		if n := strings.Count(s.log(), "Accepted publickey for "+user); n != 1 {
			t.Errorf("%d logins to the jump host as %s, want 1", n, user)
		}
	}
	d := newDialer(t, Options{Jump: "edge"})
	dial(t, d, "127.0.0.3", "")
	wantError(t, dialError(t, d, "127.0.0.5:23"), ErrUnreachable, "from jump host edge")
	wantError(t, dialError(t, d, "127.0.0.6"), ErrRefused, "jump host edge", "AllowTcpForwarding")
	wantError(t, dialError(t, newDialer(t, Options{Jump: "127.0.0.1:23"}), "127.0.0.3"), ErrRefused, "jump host 127.0.0.1")
}

func TestE2EProxyCommand(t *testing.T) {
	s := newSite(t)
	write(t, s.ssh("config"), `Host cp1
  HostName 127.0.0.2
  ProxyCommand ssh -oUpdateHostKeys=no -W %h:%p guest@127.0.0.1
Host 127.0.0.5
  ProxyCommand ssh -W %h:%p 127.0.0.1 -p 23
Host 127.0.0.6
  ProxyCommand no-such-program %h
`)
	d := newDialer(t, Options{})
	dial(t, d, "cp1", "")
	dial(t, d, "127.0.0.3", "cp1")
	if n := strings.Count(s.log(), "Accepted publickey for guest"); n != 2 {
		t.Errorf("the ProxyCommand logged in %d times, want 2", n)
	}
	wantError(t, dialError(t, d, "cp1:23"), ErrUnreachable, "connect failed")
	wantError(t, dialError(t, d, "127.0.0.5"), ErrRefused, "ProxyCommand")
	wantError(t, dialError(t, d, "127.0.0.6"), ErrRefused, "no-such-program")
}

func TestE2EFallsBackToTheUserWhoRanSudo(t *testing.T) {
	s := newSite(t, "PasswordAuthentication yes")
	s.authorize(t, `command="echo Please log in as ops" `+s.userKey.line())
	wantError(t, dialError(t, newDialer(t, Options{}), "127.0.0.1"), ErrRefused, "Please log in as ops")

	own := newKey(t)
	own.save(t, "/home/ops/.ssh/id_ed25519")
	t.Cleanup(func() { _ = os.RemoveAll("/home/ops/.ssh") })
	write(t, "/home/ops/.ssh/config", "Host cp1\n HostName localhost\n StrictHostKeyChecking accept-new\n")
	t.Setenv("SUDO_USER", "ops")
	wantError(t, dialError(t, newDialer(t, Options{}), "cp1"), ErrRefused, "as ops", "without sudo")
	wantError(t, dialError(t, newDialer(t, Options{}), "127.0.0.1:23"), ErrUnreachable)

	p := &person{}
	s.authorize(t, `command="echo Please log in as ops" `+s.userKey.line()+own.line())
	dial(t, newDialer(t, Options{Prompter: p}), "127.0.0.1", "")
	s.authorize(t, own.line())
	dial(t, newDialer(t, Options{Prompter: p}), "127.0.0.1", "")
	dial(t, newDialer(t, Options{Prompter: p}), "cp1", "")
	p.wantAsked(t)
	info, err := os.Stat("/home/ops/.ssh/known_hosts")
	check(t, err)
	if info.Sys().(*syscall.Stat_t).Uid == 0 {
		t.Error("the user's new known_hosts belongs to root")
	}
}
