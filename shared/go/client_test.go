package quorate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
)

// fakeBus answers each request after a second of virtual time. An empty answer stands for an outage.
type fakeBus func(body []byte) string

func (answer fakeBus) request(ctx context.Context, _ string, body []byte) ([]byte, error) {
	if err := sleep(ctx, time.Second); err != nil {
		return nil, err
	}
	if text := answer(body); text != "" {
		return []byte(text), nil
	}
	return nil, nats.ErrNoResponders
}

func (fakeBus) leaveNode()         {}
func (fakeBus) connections() int64 { return 1 }
func (fakeBus) close()             {}

// clientThatHears returns a client that gets the first answer for a day, and the second from then on.
func clientThatHears(first, second string) *Client {
	tomorrow := time.Now().Add(24 * time.Hour)
	return &Client{bus: fakeBus(func([]byte) string {
		if time.Now().Before(tomorrow) {
			return first
		}
		return second
	})}
}

func refusal(code string) string {
	return fmt.Sprintf(`{"ok": false, "error": {"code": %q, "message": "m", "hint": "h"}, "details": {"found": 1}}`, code)
}

func TestWaitingHasNoDeadlineOfItsOwn(t *testing.T) {
	for _, meanwhile := range []string{"", refusal("timeout"), refusal("busy"), refusal("view-behind")} {
		synctest.Test(t, func(t *testing.T) {
			client := clientThatHears(meanwhile, `{"ok": true, "data": {"name": "prod"}}`)
			if view, err := client.Wait(t.Context(), "prod", "healthy"); err != nil || view.Name != "prod" {
				t.Errorf("after %q: got %v, %v", meanwhile, view, err)
			}
		})
	}
}

func TestACommandIsRepeatedForAsLongAsItsSnapshotIsBeingBuilt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientThatHears(refusal("snapshot-building"), `{"ok": true, "seq": 7}`)
		if receipt, err := client.Send(t.Context(), "prod", RestoreCommand{}); err != nil || receipt.Seq != 7 {
			t.Errorf("got %v, %v", receipt, err)
		}
	})
}

func TestADeadlineSaysWhyTheWaitWasNotOver(t *testing.T) {
	for meanwhile, want := range map[string]string{
		"":                     "unreachable",
		refusal("view-behind"): "unreachable",
		refusal("timeout"):     "timeout",
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := clientThatHears(meanwhile, "").Wait(ctx, "prod", "healthy")
			if Code(err) != want || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("after %q: got %v, want %s", meanwhile, err, want)
			}
		})
	}
}

func TestCancellingEndsAFollower(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Hour, cancel)
		var last error
		for _, last = range clientThatHears(refusal("beyond-log"), "").Events(ctx, EventsOptions{FromSeq: 9, Follow: true}) {
		}
		if !errors.Is(last, context.Canceled) {
			t.Errorf("got %v", last)
		}
	})
}

// slowBus needs this long for every page of events.
type slowBus struct {
	fakeBus
	delay time.Duration
}

func (b slowBus) request(ctx context.Context, _ string, _ []byte) ([]byte, error) {
	return []byte(`{"ok": true, "data": {"events": [{"seq": 1, "id": "e"}], "seq": 1}}`), sleep(ctx, b.delay)
}

func TestAFollowerGetsAPageThatTakesAScanOfTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		client := &Client{bus: slowBus{delay: scanTime}}
		for event, err := range client.Events(ctx, EventsOptions{Follow: true}) {
			if err != nil || event.ID != "e" {
				t.Errorf("got %v, %v", event, err)
			}
			break
		}
	})
}

func TestARefusalKeepsItsHintAndDetails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := clientThatHears(refusal("forbidden"), "").Send(t.Context(), "prod", ImportCommand{})
		failure, ok := errors.AsType[*Error](fmt.Errorf("importing: %w", err))
		if !ok || failure.Code != "forbidden" || failure.Hint != "h" || failure.Details["found"] != 1.0 {
			t.Errorf("got %#v", err)
		}
	})
}

func TestAZeroIsSentOnlyWhereTheCallerSetIt(t *testing.T) {
	body, err := json.Marshal(RestartCommand{MetricsPort: new(int64(0))})
	if err != nil || string(body) != `{"metricsPort":0}` {
		t.Errorf("got %s, %v", body, err)
	}
}

func TestAReaderRemembersTheRecentIDsAndNoMoreThanTwiceAsMany(t *testing.T) {
	var seen idSet
	for id := range 2*recentIDs + 1 {
		seen.add(fmt.Sprint(id))
	}
	if seen.add(fmt.Sprint(recentIDs)) || !seen.add("0") {
		t.Error("it forgot a recent id, or kept an old one")
	}
}

func TestADeadlineBeforeTheFirstAnswerIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := clientThatHears(refusal("timeout"), "").Wait(ctx, "prod", "healthy")
		if Code(err) != "timeout" || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestANilMapIsLeftOut(t *testing.T) {
	var set map[string]any
	if body, err := withID(FormCommand{Set: set}); err != nil || body["set"] != nil {
		t.Errorf("got %s, %v", body, err)
	}
}

// scriptedBus passes each request to a function, and counts how often its node was left.
type scriptedBus struct {
	fakeBus
	answer    func(ctx context.Context, subject string, body []byte) (string, error)
	nodesLeft int
	made      int64
}

func (b *scriptedBus) request(ctx context.Context, subject string, body []byte) ([]byte, error) {
	text, err := b.answer(ctx, subject, body)
	return []byte(text), err
}

func (b *scriptedBus) leaveNode()         { b.nodesLeft++ }
func (b *scriptedBus) connections() int64 { return b.made }

func TestASlowCommandIsRepeatedAfterItsFirstFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := 0
		client := &Client{bus: &scriptedBus{answer: func(ctx context.Context, _ string, _ []byte) (string, error) {
			if attempts++; attempts == 1 {
				return "", sleep(ctx, time.Hour)
			}
			return `{"ok": true}`, nil
		}}}
		if _, err := client.Send(t.Context(), "prod", ImportCommand{}); err != nil {
			t.Error(err)
		}
	})
}

func TestANodeIsLeftOnlyIfItAnswersNoOtherCall(t *testing.T) {
	for _, othersAreAnswered := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			bus := &scriptedBus{answer: func(ctx context.Context, subject string, _ []byte) (string, error) {
				if subject == "quorate.query.wait.prod" && othersAreAnswered {
					return refusal("timeout"), sleep(ctx, queryHold)
				}
				return refusal("view-behind"), sleep(ctx, queryHold)
			}}
			client := &Client{bus: bus}
			go client.Wait(t.Context(), "prod", "healthy")
			if _, err := client.Hosts(t.Context()); Code(err) != "unreachable" || (bus.nodesLeft == 0) != othersAreAnswered {
				t.Errorf("got %v, and left %d nodes", err, bus.nodesLeft)
			}
		})
	}
}

func TestAnAttemptThatEndsWhileDiallingDoesNotCountAsUnanswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := newNatsBus(Options{})
		bus.latest = &dial{done: make(chan struct{})}
		failure := (&Client{bus: bus}).attempt(t.Context(), request{body: func() any { return nil }}, nil)
		if failure.Code != "unreachable" || errors.Is(failure, errNoAnswer) {
			t.Errorf("got %v", failure)
		}
	})
}

// pageOf answers from a log with one letter for each entry. The letter is the event's id, and the reader sees no "-".
func pageOf(log string, body []byte) (string, error) {
	var query struct{ After int }
	if err := json.Unmarshal(body, &query); err != nil || query.After >= len(log) {
		return refusal("forbidden"), err
	}
	events := []fields{}
	for i := query.After; i < len(log); i++ {
		if log[i] != '-' {
			events = append(events, fields{"seq": i + 1, "id": log[i : i+1]})
		}
	}
	page, err := json.Marshal(fields{"ok": true, "data": fields{"events": events, "seq": len(log)}})
	return string(page), err
}

func TestAFollowerMissesNothingInALogThatChangedDuringAnInterruption(t *testing.T) {
	for later, want := range map[string]string{
		"ab-c": "abc forbidden",
		"abxc": "abxc forbidden",
		"ax-c": "ab log-rewound",
		"a--c": "ab log-rewound",
	} {
		for _, reconnects := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				bus, attempts := &scriptedBus{}, 0
				bus.answer = func(_ context.Context, _ string, body []byte) (string, error) {
					switch attempts++; {
					case attempts == 1:
						return pageOf("ab-", body)
					case attempts == 2 && reconnects:
						bus.made++
					case attempts == 2:
						return "", nats.ErrNoResponders
					}
					return pageOf(later, body)
				}
				got := ""
				for event, err := range (&Client{bus: bus}).Events(t.Context(), EventsOptions{Follow: true}) {
					if got += event.ID; err != nil {
						got += " " + Code(err)
					}
				}
				if got != want {
					t.Errorf("%s: got %q, want %q", later, got, want)
				}
			})
		}
	}
}
