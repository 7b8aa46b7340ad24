// Driver drives the Go client for the tests. test/support/driver.ts describes its input and output.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"quorate"
)

type request struct {
	Call, TimeoutMs, FromSeq             int64
	Method, Name, Verb, Credentials, URL string
	Body                                 json.RawMessage
	Conditions                           []string
	Follow                               bool
}

var (
	connected atomic.Pointer[quorate.Client]
	output    sync.Mutex
)

func (r request) emit(key string, value any) {
	output.Lock()
	defer output.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(map[string]any{"call": r.Call, key: value}); err != nil {
		log.Fatal(err)
	}
}

func (r request) send(ctx context.Context, client *quorate.Client) (any, error) {
	command := map[string]quorate.ClusterCommand{
		"form":   &quorate.FormCommand{},
		"add":    &quorate.AddCommand{},
		"remove": &quorate.RemoveCommand{},
	}[r.Verb]
	if err := json.Unmarshal(r.Body, command); err != nil {
		return nil, err
	}
	receipt, err := client.Send(ctx, r.Name, command)
	if err != nil {
		return nil, err
	}
	r.emit("item", receipt)
	return receipt.Wait(ctx)
}

func (r request) events(ctx context.Context, client *quorate.Client) error {
	options := quorate.EventsOptions{Cluster: r.Name, FromSeq: r.FromSeq, Follow: r.Follow}
	for event, err := range client.Events(ctx, options) {
		if err != nil {
			return err
		}
		item := map[string]any{"seq": event.Seq, "id": event.ID, "type": event.Type, "data": event.Data}
		if event.Host != "" {
			item["host"] = event.Host
		}
		r.emit("item", item)
	}
	return nil
}

func (r request) perform(ctx context.Context) (any, error) {
	if r.TimeoutMs > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(r.TimeoutMs)*time.Millisecond)
		defer cancel()
	}
	client := connected.Load()
	switch r.Method {
	case "connect":
		client, err := quorate.Connect(ctx, quorate.Options{Credentials: r.Credentials, URL: r.URL})
		if err == nil {
			connected.Store(client)
		}
		return nil, err
	case "close":
		client.Close()
		return nil, nil
	case "send":
		return r.send(ctx, client)
	case "undrain":
		return client.SendToHost(ctx, r.Name, quorate.HostUndrainCommand{})
	case "cluster":
		return client.Cluster(ctx, r.Name)
	case "clusters":
		return client.Clusters(ctx)
	case "hosts":
		return client.Hosts(ctx)
	case "operation":
		return client.Operation(ctx, r.Name)
	case "wait":
		return client.Wait(ctx, r.Name, r.Conditions...)
	case "events":
		return nil, r.events(ctx, client)
	}
	return nil, fmt.Errorf("the driver lacks the method %s", r.Method)
}

func (r request) answer() {
	result, err := r.perform(context.Background())
	if failure, ok := errors.AsType[*quorate.Error](err); ok {
		r.emit("error", failure.Reason)
		return
	}
	if err != nil {
		log.Fatal(err)
	}
	r.emit("result", result)
}

func main() {
	var calls sync.WaitGroup
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var r request
		if err := input.Decode(&r); err != nil {
			log.Fatal(err)
		}
		calls.Go(r.answer)
	}
	calls.Wait()
}
