package quorate

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

type bus interface {
	// request makes one attempt. It returns an [*Error] if another attempt would not help.
	request(ctx context.Context, subject string, body []byte) ([]byte, error)
	// leaveNode makes the next request go to another node of the bus, if there is one.
	leaveNode()
	// connections counts the connections made so far.
	connections() int64
	close()
}

// natsBus connects whenever a request finds no connection. The reconnection in nats.go is off, because it would keep
// the old credentials, and would send buffered commands after their callers had been told that they failed.
type natsBus struct {
	options Options
	closed  context.Context
	cancel  context.CancelFunc
	made    atomic.Int64

	mu     sync.Mutex
	latest *dial
	// nextNode is the index of the URL to try first. Only the dial in progress uses it.
	nextNode int
}

// dial is one attempt to connect, which all waiting requests share. Its fields are set before done is closed.
type dial struct {
	done        chan struct{}
	conn        *nats.Conn
	err         error
	connectedAt time.Time
	nodes       int
}

func (d *dial) finished() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

func newNatsBus(options Options) *natsBus {
	closed, cancel := context.WithCancel(context.Background())
	return &natsBus{options: options, closed: closed, cancel: cancel}
}

func (b *natsBus) connection(ctx context.Context) (*nats.Conn, error) {
	b.mu.Lock()
	current := b.latest
	if b.closed.Err() == nil && (current == nil || current.finished() && (current.err != nil || current.conn.IsClosed())) {
		current = &dial{done: make(chan struct{})}
		b.latest = current
		go b.run(current)
	}
	b.mu.Unlock()
	select {
	case <-current.done:
		return current.conn, current.err
	case <-b.closed.Done():
		return nil, closedError()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (b *natsBus) run(attempt *dial) {
	for started := time.Now(); ; {
		attempt.conn, attempt.err = b.dialAnyNode(attempt)
		mayBeReloading := Code(attempt.err) == "credentials-refused" && time.Since(started) < reloadTime
		if !mayBeReloading || sleep(b.closed, maxBackoff) != nil {
			break
		}
	}
	attempt.connectedAt = time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	if attempt.err == nil && b.closed.Err() != nil {
		attempt.conn.Close()
	}
	close(attempt.done)
}

// dialAnyNode begins after the node that it used last. If all fail, it returns a refusal in preference to an outage.
func (b *natsBus) dialAnyNode(attempt *dial) (*nats.Conn, error) {
	found, err := locate(b.options)
	if err != nil {
		return nil, err
	}
	options, err := found.loginOptions()
	if err != nil {
		return nil, err
	}
	options = append(options, nats.NoReconnect(), nats.Timeout(dialTimeout),
		nats.PingInterval(pingInterval), nats.MaxPingsOutstanding(1))
	attempt.nodes = len(found.nodes)
	if attempt.nodes > 1 {
		options = append(options, nats.Dialer(&net.Dialer{Timeout: acceptTimeout}))
	}
	var failure *Error
	for range found.nodes {
		node := found.nodes[b.nextNode%len(found.nodes)]
		b.nextNode++
		conn, err := nats.Connect(node.String(), options...)
		if err == nil {
			b.made.Add(1)
			return conn, nil
		}
		if failure == nil || failure.Code == "unreachable" {
			failure = found.explain(node, err).causedBy(err)
		}
	}
	return nil, failure
}

func (b *natsBus) request(ctx context.Context, subject string, body []byte) ([]byte, error) {
	conn, err := b.connection(ctx)
	var message *nats.Msg
	if err == nil {
		message, err = conn.RequestWithContext(ctx, subject, body)
	} else if ctx.Err() != nil {
		err = errors.New("no connection in time")
	}
	if b.closed.Err() != nil {
		return nil, closedError()
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		switch failure.Code {
		// These end by themselves: the bus returns, other clients leave, or the file has been replaced.
		case "unreachable", "too-many-connections", "credentials-unreadable":
			return nil, errors.New(failure.Message)
		}
	}
	if err != nil {
		return nil, err
	}
	return message.Data, nil
}

func (b *natsBus) leaveNode() {
	b.mu.Lock()
	defer b.mu.Unlock()
	current := b.latest
	if current.finished() && current.err == nil && current.nodes > 1 && time.Since(current.connectedAt) >= nodeSilence {
		current.conn.Close()
	}
}

func (b *natsBus) connections() int64 {
	return b.made.Load()
}

func (b *natsBus) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cancel()
	if current := b.latest; current.finished() && current.err == nil {
		current.conn.Close()
	}
}
