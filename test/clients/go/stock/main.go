// Stock reads member events with nats.go alone, until it is killed: stock KIND [DURABLE]
//
// It prints each event's sequence, and does so for a durable consumer once the server has confirmed the acknowledgement.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	stream  = "QUORATE"
	subject = "quorate.evt.member.>"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func connect() *nats.Conn {
	var login struct {
		URLs               []string
		User, Password, CA string
	}
	check(json.Unmarshal(must(os.ReadFile(os.Getenv("QUORATE_CREDENTIALS"))), &login))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(login.CA))
	return must(nats.Connect(strings.Join(login.URLs, ","), nats.UserInfo(login.User, login.Password),
		nats.Secure(&tls.Config{RootCAs: roots}), nats.MaxReconnects(-1), nats.ReconnectWait(time.Second)))
}

func consume(consumer jetstream.Consumer, acknowledge bool) {
	must(consumer.Consume(func(message jetstream.Msg) {
		if acknowledge {
			check(message.DoubleAck(context.Background()))
		}
		fmt.Println(must(message.Metadata()).Sequence.Stream)
	}, jetstream.PullExpiry(4*time.Second), jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
		log.Print(err)
	})))
}

func main() {
	ctx, conn := context.Background(), connect()
	js := must(jetstream.New(conn))
	switch kind := os.Args[1]; kind {
	case "ordered":
		config := jetstream.OrderedConsumerConfig{FilterSubjects: []string{subject}}
		consume(must(js.OrderedConsumer(ctx, stream, config)), false)
	case "pull":
		config := jetstream.ConsumerConfig{Durable: os.Args[2], FilterSubject: subject}
		consume(must(js.CreateOrUpdateConsumer(ctx, stream, config)), true)
	case "legacy-ordered":
		must(must(conn.JetStream()).Subscribe(subject, func(message *nats.Msg) {
			fmt.Println(must(message.Metadata()).Sequence.Stream)
		}, nats.OrderedConsumer()))
	default:
		log.Fatalf("there is no kind of consumer named %s", kind)
	}
	select {}
}
