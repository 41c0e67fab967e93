package gate

import (
	"context"

	"github.com/requorum/requorum/recovery/internal/clients"
)

// Through returns the same turn, checked and also renewed through another member, for a holder that is about to stop the first.
func (t *Turn) Through(etcd *clients.Etcd) *Turn {
	renewing, drop := context.WithCancel(context.Background())
	next := *t
	next.etcd = etcd
	next.Drop = func() {
		drop()
		t.Drop()
	}
	go next.renew(renewing)
	return &next
}
