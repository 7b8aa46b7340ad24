package quorate

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"
)

// WatchOperation yields an operation at once and after each change, until it is done, failed or superseded. It goes on
// through any outage. An error ends the sequence.
func (c *Client) WatchOperation(ctx context.Context, id string) iter.Seq2[*OperationView, error] {
	return func(yield func(*OperationView, error) bool) {
		if err := checkOperationID(id); err != nil {
			yield(nil, err)
			return
		}
		r := request{subject: "quorate.query.operation." + id, patient: true}
		for body := (fields{}); ; {
			result, err := query[OperationView](ctx, c, r, body)
			if err != nil {
				yield(nil, err)
				return
			}
			if result.Digest != body["unlike"] && !yield(&result.Data, nil) {
				return
			}
			switch result.Data.State {
			case OperationViewStateDone, OperationViewStateFailed, OperationViewStateSuperseded:
				return
			}
			body["unlike"] = result.Digest
		}
	}
}

// Follow returns an operation's last view once it is done. If the operation fails, is cancelled or is superseded, the
// error is its reason.
func (c *Client) Follow(ctx context.Context, id string) (*OperationView, error) {
	var last *OperationView
	for operation, err := range c.WatchOperation(ctx, id) {
		if err != nil {
			return nil, err
		}
		last = operation
	}
	switch {
	case last.State == OperationViewStateDone:
		return last, nil
	case last.Reason == nil:
		return nil, unreadableAnswer(errors.New("the operation was given up with no reason"))
	}
	return nil, &Error{Reason: *last.Reason}
}

// Wait returns a cluster's view once etcd has confirmed that all conditions hold at once, such as "hosts=a,b" and
// "settled". The cluster need not exist yet. See "Conditions for wait" in docs/cli.md.
//
// If the context's deadline passes, the error wraps [context.DeadlineExceeded]. It has the code "timeout" and says what
// does not hold, or the code "unreachable" if the deadline fell in an outage.
func (c *Client) Wait(ctx context.Context, cluster string, conditions ...string) (*ClusterView, error) {
	name, err := parseName("cluster", cluster)
	if err != nil {
		return nil, err
	}
	const hint = "Only the waiting has ended, before the first answer came."
	latest := newError("timeout", hint, "not confirmed for %s: %s", name, strings.Join(conditions, "; "))
	r := request{
		subject: "quorate.query.wait." + name,
		// The projector may also wait for a probe that confirms the conditions.
		hold:    requestTimeout,
		patient: true,
		onRetry: func(failure *Error) { latest = unreachableUnlessLimited("projector", failure) },
	}
	for {
		hold := queryHold
		if deadline, ok := ctx.Deadline(); ok {
			// The answer that says what does not hold has to arrive before the deadline.
			hold = min(hold, max(time.Until(deadline)/2, firstBackoff))
		}
		result, err := query[ClusterView](ctx, c, r, fields{"for": conditions, "timeoutMs": hold.Milliseconds()})
		if err == nil {
			return &result.Data, nil
		}
		if errors.Is(err, context.DeadlineExceeded) {
			return nil, latest.causedBy(err)
		}
		refusal, ok := errors.AsType[*Error](err)
		if !ok || refusal.Code != "timeout" {
			return nil, err
		}
		latest = refusal
	}
}

func unreachableUnlessLimited(service string, failure *Error) *Error {
	switch failure.Code {
	case "unreachable", "busy", "rate-limited":
		return failure
	}
	return unreachable(service, failure.Message)
}
