package manifests

import (
	"errors"
	"time"
)

var errPending = errors.New("manifests: not implemented")

func Discover(Search) (Host, error)                      { return Host{}, errPending }
func FromConfigFile(string) (Etcd, error)                { return Etcd{}, errPending }
func Rewrite(Search, Etcd, []Peer) ([]File, error)       { return nil, errPending }
func EncryptionKeys(Search, Component) ([]string, error) { return nil, errPending }
func ReadCertificates(Search, Etcd) Certificates {
	return Certificates{Problems: []string{errPending.Error()}}
}
func CheckCertificates(map[string]Etcd, map[string]Certificates, time.Time) []CertificateProblem {
	return []CertificateProblem{{Text: errPending.Error()}}
}
