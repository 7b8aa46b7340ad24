package quorate

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"math"
	"slices"
	"time"
)

const (
	eventsSubject = "quorate.query.events"
	eventsPerPage = 500
	// Anyone on an open bus can publish a copy of an event, so a reader remembers at least this many ids.
	recentIDs = 10_000
)

// Event is one event of the log. The fields after Type are empty where they do not apply.
type Event struct {
	// Seq is the event's place in the log. The events of one decision share it.
	Seq int64  `json:"seq"`
	ID  string `json:"id"`
	// At comes from the sender's clock, so order events by Seq.
	At        time.Time `json:"at"`
	Type      string    `json:"type"`
	Cluster   string    `json:"cluster"`
	Host      string    `json:"host"`
	Operation string    `json:"operation"`
	By        string    `json:"by"`
	// Decision is the id of the controller's decision that holds the event.
	Decision string `json:"decision"`
	// Data points to the struct for Type, such as [MemberEvent]. It is nil for an event that this client does not know.
	Data any `json:"-"`
	// Raw is the whole event as the server sent it.
	Raw json.RawMessage `json:"-"`
}

// EventsOptions says which events to read.
type EventsOptions struct {
	// Cluster limits the events to those of one cluster.
	Cluster string
	// FromSeq is the first sequence to read. To resume, pass the last Seq that you handled, and skip the ids that you
	// have seen.
	FromSeq int64
	// Follow waits for new events, through any outage. Without it, reading stops where the log ended at the start.
	Follow bool
}

type eventPage struct {
	Events []json.RawMessage `json:"events"`
	Next   *int64            `json:"next"`
	Seq    int64             `json:"seq"`
}

func decodeEvent(raw json.RawMessage) (Event, error) {
	event := Event{Raw: raw}
	err := json.Unmarshal(raw, &event)
	// A later type of event may use one of the optional fields for something else. The others are decoded all the same.
	if _, mismatch := errors.AsType[*json.UnmarshalTypeError](err); err != nil && (!mismatch || event.ID == "") {
		return event, unreadableAnswer(err)
	}
	data := newEventData(event.Type)
	if event.Decision != "" {
		data = newDecidedEventData(event.Type)
	}
	if data != nil && json.Unmarshal(raw, data) == nil {
		event.Data = data
	}
	return event, nil
}

func decodeEvents(page eventPage) (events []Event, err error) {
	events = make([]Event, len(page.Events))
	for i, raw := range page.Events {
		if events[i], err = decodeEvent(raw); err != nil {
			return nil, err
		}
	}
	return events, nil
}

func logRewound() *Error {
	const hint = "It was recreated or lost its tail, or your rights were narrowed. Read it again from the start."
	return newError("log-rewound", hint, "the event log no longer holds events that were read from it")
}

// idSet forgets its older half when it is full.
type idSet struct{ older, newer map[string]bool }

// add reports whether the id is new.
func (s *idSet) add(id string) bool {
	if s.older[id] || s.newer[id] {
		return false
	}
	if s.newer == nil || len(s.newer) == recentIDs {
		s.older, s.newer = s.newer, map[string]bool{}
	}
	s.newer[id] = true
	return true
}

// Events yields the events that the caller may read, in the log's order and without duplicates. An error ends the
// sequence. It has the code "log-rewound" if the log has lost what was read from it.
func (c *Client) Events(ctx context.Context, options EventsOptions) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := c.readEvents(ctx, options, func(event Event) bool { return yield(event, nil) }); err != nil {
			yield(Event{}, err)
		}
	}
}

func (c *Client) readEvents(ctx context.Context, options EventsOptions, yield func(Event) bool) error {
	if options.FromSeq < 0 {
		return invalidRequest("FromSeq: %d is negative", options.FromSeq)
	}
	r := request{service: "projector", subject: eventsSubject, hold: queryHold + scanTime, patient: options.Follow}
	if options.Cluster != "" {
		name, err := parseName("cluster", options.Cluster)
		if err != nil {
			return err
		}
		r.subject += "." + name
	}
	var hold time.Duration
	if options.Follow {
		hold = queryHold
		// A request is lost while a server starts, so a follower allows for a scan only once an attempt has timed out.
		r.hold, r.maxHold = hold, r.hold
	}
	after, endSeq := max(0, options.FromSeq-1), int64(math.MaxInt64)
	r.body = func() any { return fields{"after": after, "limit": eventsPerPage, "timeoutMs": hold.Milliseconds()} }
	var seen idSet
	var last Event
	connections, interrupted := c.bus.connections(), false
	r.onRetry = func(failure *Error) {
		interrupted = interrupted || failure.Code != "busy" && failure.Code != "rate-limited"
	}
	for begun := false; after < endSeq; {
		var page answer[eventPage]
		if err := c.ask(ctx, r, &page); err != nil {
			switch {
			case Code(err) != "beyond-log":
				return err
			case begun:
				return logRewound()
			case !options.Follow:
				return nil
			}
			// The log has yet to reach FromSeq.
			if err := sleep(ctx, queryHold); err != nil {
				return err
			}
			continue
		}
		if !begun && !options.Follow {
			endSeq = page.Data.Seq
		}
		begun = true
		// During an interruption the log may have lost its tail and grown again, so the last event is read once more.
		mayHaveChanged := interrupted || connections != c.bus.connections()
		connections, interrupted = c.bus.connections(), false
		if checkpoint := max(0, options.FromSeq-1, last.Seq-1); mayHaveChanged && after > checkpoint {
			after = checkpoint
			continue
		}
		events, err := decodeEvents(page.Data)
		if err != nil {
			return err
		}
		isLast := func(event Event) bool { return event.Seq == last.Seq && event.ID == last.ID }
		if after < last.Seq && !slices.ContainsFunc(events, isLast) {
			return logRewound()
		}
		for _, last = range events {
			if last.Seq <= endSeq && seen.add(last.ID) && !yield(last) {
				return nil
			}
		}
		switch {
		case page.Data.Next != nil:
			after = *page.Data.Next
		case options.Follow:
			after = page.Data.Seq
		default:
			return nil
		}
	}
	return nil
}
