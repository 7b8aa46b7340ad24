// Package quorate is a client for a Quorate control plane, which forms and runs etcd clusters.
//
// Refusals and outages are returned as [*Error]. Calls that wait have no deadline other than that of their context,
// and go on through restarts of the server and its bus. Ending a context does not cancel a command that was sent.
// See docs/go-and-python.md.
package quorate

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"
)

// Options says which bus to connect to.
type Options struct {
	// Credentials is the path of a credentials file. The default is QUORATE_CREDENTIALS. An open bus needs none.
	Credentials string
	// URL is the bus's URL, or several separated by commas. The default is QUORATE_NATS, or the URLs in the file.
	URL string
}

// Client is a connection to a control plane. It is safe for concurrent use, and its queries always reflect the
// commands that it has sent.
type Client struct {
	bus bus

	mu     sync.Mutex
	minSeq int64
	// answeredAt is when an answer last showed that the node leads to a working server.
	answeredAt time.Time
}

// Connect fails if the bus cannot be reached or refuses the credentials. Once it has succeeded, the client reconnects
// by itself, and reads the credentials file again each time.
func Connect(ctx context.Context, options Options) (*Client, error) {
	bus := newNatsBus(Options{
		Credentials: cmp.Or(options.Credentials, os.Getenv("QUORATE_CREDENTIALS")),
		URL:         cmp.Or(options.URL, os.Getenv("QUORATE_NATS")),
	})
	if _, err := bus.connection(ctx); err != nil {
		bus.close()
		return nil, err
	}
	return &Client{bus: bus}, nil
}

// Close closes the connection. Pending and later calls fail with the code "closed".
func (c *Client) Close() {
	c.bus.close()
}
