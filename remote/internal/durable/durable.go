// Package durable changes files so that a crash or power cut leaves either the old state or the new.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Exists reports whether anything, even a broken link, is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// WriteFile replaces path in one step, and gives the new file these attributes.
func WriteFile(path string, content []byte, attrs Attributes) error {
	// The leading dot hides it from the kubelet, and the suffix from systemd.
	temporary := filepath.Join(filepath.Dir(path), ".requorum-"+filepath.Base(path)+".tmp")
	if err := Remove(temporary); err != nil {
		return err
	}
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary) }() // gone already, unless something failed
	_, err = file.Write(content)
	if err := errors.Join(err, attrs.Apply(temporary), file.Sync(), file.Close()); err != nil {
		return err
	}
	return Rename(temporary, path)
}

// Rename moves from to to, and waits until both directories say so on disk.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	if filepath.Dir(from) == filepath.Dir(to) {
		return Sync(filepath.Dir(to))
	}
	return errors.Join(Sync(filepath.Dir(to)), Sync(filepath.Dir(from)))
}

// Remove unlinks path if it exists.
func Remove(path string) error {
	if !Exists(path) {
		return nil
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// MkdirAll creates dir and its missing parents.
func MkdirAll(dir string, mode fs.FileMode) error {
	if Exists(dir) {
		return nil
	}
	parent := filepath.Dir(dir)
	if err := MkdirAll(parent, mode); err != nil {
		return err
	}
	if err := os.Mkdir(dir, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(parent)
}

// Sync flushes one file or directory.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
