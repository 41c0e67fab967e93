package transport

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/requorum/requorum/remote/internal/transport/sshconfig"
)

// profile is one local user's SSH settings.
type profile struct {
	account sshconfig.Account
	config  *sshconfig.Config
	err     error
}

func loadProfiles(configFile string) (profiles []profile) {
	self := lookupAccount(os.Geteuid())
	self.Name = cmp.Or(self.Name, os.Getenv("USER"), os.Getenv("LOGNAME"))
	self.Home = cmp.Or(os.Getenv("HOME"), self.Home, "/")
	accounts := []sshconfig.Account{self}
	if name := os.Getenv("SUDO_USER"); self.UID == 0 && name != "" {
		if invoker := lookupInvoker(name); invoker.Home != "" && invoker.UID != 0 {
			if self.Home == invoker.Home { // sudo -E
				accounts[0].Home = lookupAccount(0).Home
			}
			accounts = append(accounts, invoker)
		}
	}
	for _, account := range accounts {
		config, err := sshconfig.Load(configFile, account)
		profiles = append(profiles, profile{account, config, err})
	}
	return profiles
}

func lookupInvoker(name string) sshconfig.Account {
	id := os.Getenv("SUDO_UID")
	if u, err := user.Lookup(name); err == nil {
		id = u.Uid
	}
	uid, _ := strconv.Atoi(id)
	return lookupAccount(uid)
}

func lookupAccount(uid int) sshconfig.Account {
	u, err := user.LookupId(strconv.Itoa(uid))
	if err != nil {
		// A static binary sees only /etc/passwd, not LDAP or SSSD.
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		out, _ := exec.CommandContext(ctx, "getent", "passwd", strconv.Itoa(uid)).Output()
		fields := strings.Split(string(out), ":")
		if len(fields) < 7 {
			return sshconfig.Account{UID: uid}
		}
		u = &user.User{Username: fields[0], Gid: fields[3], HomeDir: fields[5]}
	}
	gid, _ := strconv.Atoi(u.Gid)
	return sshconfig.Account{Name: u.Username, Home: u.HomeDir, UID: uid, GID: gid}
}

func (d *Dialer) resolveIn(p profile, dest string, like *sshconfig.Host) (*sshconfig.Host, error) {
	parsed, err := sshconfig.ParseDestination(dest)
	if err = cmp.Or(err, p.err); err != nil {
		return nil, err
	}
	// A user typed in like outranks --ssh-user, and is lent in its place.
	if like == nil || like.User == d.user {
		parsed.User = cmp.Or(parsed.User, d.user)
	}
	return p.config.Resolve(parsed, d.jump, like)
}

func (d *Dialer) resolve(profile int, dest, like string) (h *sshconfig.Host, err error) {
	if like != "" {
		if h, err = d.resolveIn(d.profiles[profile], like, nil); err != nil {
			return nil, err
		}
	}
	if h, err = d.resolveIn(d.profiles[profile], dest, h); err != nil {
		return nil, err
	}
	// Under sudo both users' known_hosts count, whichever logs in.
	for hop := h; hop != nil && len(d.profiles) > 1; hop = hop.Via {
		other := d.profiles[1-profile].account.Home + "/.ssh/known_hosts"
		if slices.Contains(hop.UserKnownHosts, hop.Account.Home+"/.ssh/known_hosts") {
			hop.GlobalKnownHosts = append(hop.GlobalKnownHosts, other)
		}
	}
	return h, nil
}
