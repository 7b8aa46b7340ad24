package quorate

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

const maxRequestBytes = 64 * 1024

// errNoAnswer is the cause of an attempt that was sent and timed out.
var errNoAnswer = errors.New("no answer in time")

// request is repeated until it is answered, so it must be safe to repeat.
type request struct {
	// service names who should answer.
	service string
	subject string
	// body is called for each attempt.
	body func() any
	// hold is how long the other side may keep the request before it answers.
	hold time.Duration
	// maxHold, if it is set, lets hold grow up to it with each attempt that times out.
	maxHold time.Duration
	// patient requests are repeated through an outage of any length.
	patient bool
	// onRetry, if it is set, is told why each attempt failed. An attempt with no answer has the code "unreachable".
	onRetry func(*Error)
}

func unreachable(service, why string) *Error {
	const hint = `Check that "quorate server" runs on this bus. Running clusters do not depend on it.`
	return newError("unreachable", hint, "no %s answers (%s)", service, why)
}

// attempt sends the request once, and decodes a successful answer into result.
func (c *Client) attempt(ctx context.Context, r request, result any) *Error {
	body, err := json.Marshal(r.body())
	if err != nil {
		return invalidRequest("body: %v", err)
	}
	if len(body) > maxRequestBytes {
		const hint = "Send less. Nothing was changed."
		return newError("too-large", hint, "body: %d bytes is over the limit of %d", len(body), maxRequestBytes)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout+r.hold)
	defer cancel()
	data, err := c.bus.request(ctx, r.subject, body)
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return unreachable(r.service, errNoAnswer.Error()).causedBy(errNoAnswer)
	}
	if err != nil {
		return unreachable(r.service, err.Error())
	}
	return decodeAnswer(data, result)
}

func decodeAnswer(data []byte, result any) *Error {
	var envelope struct {
		OK      bool           `json:"ok"`
		Error   *Reason        `json:"error"`
		Details map[string]any `json:"details"`
	}
	if err := json.Unmarshal(data, &envelope); err != nil {
		return unreadableAnswer(err)
	}
	if !envelope.OK {
		if envelope.Error == nil {
			return unreadableAnswer(errors.New("it is neither a result nor a refusal"))
		}
		return &Error{Reason: *envelope.Error, Details: envelope.Details}
	}
	if err := json.Unmarshal(data, result); err != nil {
		return unreadableAnswer(err)
	}
	return nil
}

func (c *Client) noteAnswer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answeredAt = time.Now()
}

// leaveSilentNode stays on a node that answers other calls, because they share the connection.
func (c *Client) leaveSilentNode() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.answeredAt) >= nodeSilence {
		c.bus.leaveNode()
	}
}

// ask repeats a request through outages and temporary refusals, and decodes its answer into result.
func (c *Client) ask(ctx context.Context, r request, result any) error {
	started := time.Now()
	// Patience counts from the first failure, so that a request with a long hold is repeated too.
	var failingSince time.Time
	// A refusal implies that nothing changed, which is certain only if every attempt was refused.
	alwaysLimited := true
	for failures := 0; ctx.Err() == nil; failures++ {
		failure := c.attempt(ctx, r, result)
		if failure == nil {
			c.noteAnswer()
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if r.hold < r.maxHold && errors.Is(failure, errNoAnswer) {
			r.hold = min(r.maxHold, 2*r.hold+time.Second)
		}
		switch failure.Code {
		case "snapshot-building", "snapshot-fetching":
			// The server is working on the request, which takes as long as it takes.
			failingSince = time.Now()
			c.noteAnswer()
		case "busy", "rate-limited":
		case "unreachable", "view-behind", "log-unavailable":
			alwaysLimited = false
			if time.Since(started) >= nodeSilence {
				c.leaveSilentNode()
			}
		default:
			c.noteAnswer()
			return failure
		}
		if r.onRetry != nil {
			r.onRetry(failure)
		}
		if !r.patient && time.Since(failingSince) >= patience {
			if alwaysLimited || failure.Code == "unreachable" {
				return failure
			}
			return unreachable(r.service, failure.Message)
		}
		if err := sleep(ctx, backoff(failures)); err != nil {
			return err
		}
	}
	return ctx.Err()
}
