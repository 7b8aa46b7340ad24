package quorate

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	// A request that has no answer after this long is repeated.
	requestTimeout = 2 * time.Second
	// Commands and single queries are repeated for this long after their first failure before the caller is told.
	patience = 5 * time.Second
	// A projector holds each waiting query for this long. If it dies, the wait is delayed by about as much.
	queryHold = time.Second
	// The first page of a cluster's events may take a scan of the log.
	scanTime = 10 * time.Second
	// A node that is cut off from the others still answers pings, so the client leaves it after an outage this long.
	nodeSilence = 3 * time.Second
	// A connection is dead if a ping is unanswered when the next is due. The library's default takes minutes.
	pingInterval = 5 * time.Second
	// A bus that many clients return to at once takes seconds for a handshake.
	dialTimeout = 10 * time.Second
	// A machine that is off refuses nothing, so the next node is dialled if one has not accepted TCP after this long.
	acceptTimeout = 2 * time.Second
	// The pause between attempts doubles from the first of these to the second.
	firstBackoff, maxBackoff = 20 * time.Millisecond, 250 * time.Millisecond
	// nats-server refuses good passwords for a moment while it reloads, so only a refusal that lasts this long counts.
	reloadTime = 1500 * time.Millisecond
)

// Before it answers these commands, the controller has agents try a login or look for etcd, or it reads a snapshot.
var commandHolds = map[string]time.Duration{
	"login-set": 3 * time.Second,
	"import":    15 * time.Second,
	"restore":   requestTimeout,
	"form":      requestTimeout,
}

// backoff is partly random, so that clients that failed together do not return together.
func backoff(failures int) time.Duration {
	longest := min(maxBackoff, firstBackoff<<min(failures, 8))
	return longest/2 + rand.N(longest/2)
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
