package quorate

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"strconv"
)

// ClusterCommand is a command on a cluster, such as [FormCommand].
type ClusterCommand interface{ clusterVerb() string }

// HostCommand is a command on a host, such as [HostDrainCommand].
type HostCommand interface{ hostVerb() string }

// Receipt says that a command is in the log. Its operation goes on from there.
type Receipt struct {
	Accepted
	client *Client
}

// Wait follows the command's operation as [Client.Follow] does. It returns nil if there is none, as after a dry run.
func (r *Receipt) Wait(ctx context.Context) (*OperationView, error) {
	if r.Operation == "" {
		return nil, nil
	}
	return r.client.Follow(ctx, r.Operation)
}

// Send sends a command on a cluster, and returns as soon as it is in the log.
//
// A command with no ID gets a random one, which makes the client's own repeats harmless. A command that fails with
// "unreachable", or whose context ends, may still have been recorded. To send it again safely, give it an ID.
func (c *Client) Send(ctx context.Context, cluster string, command ClusterCommand) (*Receipt, error) {
	name, err := parseName("cluster", cluster)
	if err != nil {
		return nil, err
	}
	return c.send(ctx, "quorate.cmd."+name, command.clusterVerb(), command)
}

// SendToHost sends a command on a host, as [Client.Send] does on a cluster.
func (c *Client) SendToHost(ctx context.Context, host string, command HostCommand) (*Receipt, error) {
	name, err := parseName("host", host)
	if err != nil {
		return nil, err
	}
	return c.send(ctx, "quorate.host."+name, command.hostVerb(), command)
}

func withID(command any) (map[string]json.RawMessage, error) {
	data, err := json.Marshal(command)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	// A nil map in a field of type any is encoded as null, which the server refuses.
	maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	if fields["id"] == nil {
		fields["id"] = json.RawMessage(strconv.Quote(rand.Text()))
	}
	return fields, nil
}

func (c *Client) send(ctx context.Context, prefix, verb string, command any) (*Receipt, error) {
	body, err := withID(command)
	if err != nil {
		return nil, invalidRequest("body: %v", err)
	}
	receipt := &Receipt{client: c}
	err = c.ask(ctx, request{
		service: "controller",
		subject: prefix + "." + verb,
		body:    func() any { return body },
		hold:    commandHolds[verb],
	}, &receipt.Accepted)
	if failure, ok := errors.AsType[*Error](err); ok && failure.Code == "unreachable" {
		failure.Hint += " The command may have been recorded all the same: look before sending it again."
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.minSeq = max(c.minSeq, receipt.Seq)
	return receipt, nil
}
