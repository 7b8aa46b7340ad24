package quorate

import (
	"context"
	"maps"
)

const viewsPerPage = 1000

type fields = map[string]any

type answer[T any] struct {
	Data   T      `json:"data"`
	Digest string `json:"digest"`
	Next   string `json:"next"`
}

func (c *Client) lastCommandSeq() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.minSeq
}

// forgetLostCommands resets minSeq if the log has lost its tail, since queries would wait for a sequence that is gone.
func (c *Client) forgetLostCommands(ctx context.Context) {
	expected := c.lastCommandSeq()
	if expected == 0 {
		return
	}
	probe := request{subject: eventsSubject, body: func() any { return fields{"after": expected, "limit": 1} }}
	failure := c.attempt(ctx, probe, &struct{}{})
	c.mu.Lock()
	defer c.mu.Unlock()
	if failure != nil && failure.Code == "beyond-log" && c.minSeq == expected {
		c.minSeq = 0
	}
}

// query asks a projector for a view that reflects this client's commands. The fields in more win over its own.
func query[T any](ctx context.Context, c *Client, r request, more fields) (answer[T], error) {
	r.service = "projector"
	r.hold += queryHold
	r.body = func() any {
		body := fields{"minSeq": c.lastCommandSeq(), "timeoutMs": queryHold.Milliseconds()}
		maps.Copy(body, more)
		return body
	}
	onRetry := r.onRetry
	r.onRetry = func(failure *Error) {
		if onRetry != nil {
			onRetry(failure)
		}
		if failure.Code == "view-behind" {
			c.forgetLostCommands(ctx)
		}
	}
	var result answer[T]
	err := c.ask(ctx, r, &result)
	return result, err
}

func list[T any](ctx context.Context, c *Client, subject string) ([]T, error) {
	views := []T{}
	for body := (fields{"limit": viewsPerPage}); ; {
		page, err := query[[]T](ctx, c, request{subject: subject}, body)
		if err != nil {
			return nil, err
		}
		views = append(views, page.Data...)
		if page.Next == "" {
			return views, nil
		}
		body["after"] = page.Next
	}
}

func view[T any](ctx context.Context, c *Client, subject string) (*T, error) {
	result, err := query[T](ctx, c, request{subject: subject}, nil)
	if err != nil {
		return nil, err
	}
	return &result.Data, nil
}

// Cluster returns a cluster's view, or fails with the code "unknown-cluster".
func (c *Client) Cluster(ctx context.Context, cluster string) (*ClusterView, error) {
	name, err := parseName("cluster", cluster)
	if err != nil {
		return nil, err
	}
	return view[ClusterView](ctx, c, "quorate.query.cluster."+name)
}

// Clusters returns all clusters that the caller may see, by name.
func (c *Client) Clusters(ctx context.Context) ([]ClusterView, error) {
	return list[ClusterView](ctx, c, "quorate.query.clusters")
}

// Hosts returns all hosts that the caller may see, by name.
func (c *Client) Hosts(ctx context.Context) ([]HostView, error) {
	return list[HostView](ctx, c, "quorate.query.hosts")
}

// Operation returns an operation as it is now. Its id is in the [Receipt] of its command.
func (c *Client) Operation(ctx context.Context, id string) (*OperationView, error) {
	if err := checkOperationID(id); err != nil {
		return nil, err
	}
	return view[OperationView](ctx, c, "quorate.query.operation."+id)
}
