package agent

import "github.com/requorum/requorum/remote/internal/wire"

func (a *Agent) handleRollouts(*wire.Server) {}
