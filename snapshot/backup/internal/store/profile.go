package store

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"gopkg.in/ini.v1"
)

// profile is one profile's settings in the shared AWS files. It is nil when they have no such profile.
type profile map[string]string

func readProfile() (profile, error) {
	name := cmp.Or(os.Getenv("AWS_PROFILE"), "default")
	home, _ := os.UserHomeDir()
	var merged profile
	for _, source := range []struct{ variable, base, section string }{
		{"AWS_CONFIG_FILE", "config", "profile " + name},
		{"AWS_SHARED_CREDENTIALS_FILE", "credentials", name},
	} {
		path := os.Getenv(source.variable)
		if path == "" && home != "" {
			path = filepath.Join(home, ".aws", source.base)
		}
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, misconfiguredf("the AWS %s file: %w", source.base, err)
		}
		file, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true}, content)
		if err != nil {
			// The library's message quotes the line, which may hold a secret.
			return nil, misconfiguredf("%s is not a valid AWS %s file; each line must be a [profile], a name = value, or a comment", path, source.base)
		}
		section, err := file.GetSection(source.section)
		if err != nil && name == "default" {
			section, err = file.GetSection(name)
		}
		if err == nil {
			settings := profile{}
			maps.Copy(settings, merged)
			maps.Copy(settings, section.KeysHash())
			merged = settings
		}
	}
	if merged == nil && name != "default" {
		return nil, misconfiguredf("AWS_PROFILE is %q, and the AWS config and credentials files have no such profile", name)
	}
	return merged, nil
}

func (p profile) has(keys ...string) bool {
	for _, key := range keys {
		if p[key] != "" {
			return true
		}
	}
	return false
}
