package quorate

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// destination is the nodes of a bus, and the credentials for them.
type destination struct {
	nodes       []*url.URL
	credentials credentials
	// file is where the credentials came from. It is empty if there are none.
	file string
}

func locate(options Options) (destination, error) {
	found := destination{file: options.Credentials}
	if found.file != "" {
		var err error
		if found.credentials, err = readCredentials(found.file); err != nil {
			return found, err
		}
	}
	const hint = "Set Options.Credentials or Options.URL, or QUORATE_CREDENTIALS or QUORATE_NATS."
	urls := found.credentials.URLs
	if options.URL != "" {
		urls = strings.Split(options.URL, ",")
	}
	if len(urls) == 0 {
		return found, newError("unreachable", hint, "no bus was named")
	}
	for _, text := range urls {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		node, err := url.Parse(text)
		if err != nil || node.Hostname() == "" {
			// The parser's own message quotes the URL, which may hold a password.
			return found, newError("unreachable", hint, "the bus's URL is not valid")
		}
		found.nodes = append(found.nodes, node)
	}
	// If one URL asks for TLS, no node gets the password without it.
	if slices.ContainsFunc(found.nodes, func(node *url.URL) bool { return node.Scheme == "tls" }) {
		for _, node := range found.nodes {
			node.Scheme = "tls"
		}
	}
	return found, nil
}

// connectionName carries a proof of the password. A server that has lost its grants learns from it which file a refused
// client has, so that an operator can readmit that file.
func (c credentials) connectionName() string {
	const name = "quorate go client"
	if c.Role == "" || c.Role == "server" || c.Password == "" {
		return name
	}
	hash := sha256.Sum256([]byte("quorate login proof " + c.Password))
	return fmt.Sprintf("%s proof=%s%x", name, c.Password[:strings.LastIndex(c.Password, ".")+1], hash[:16])
}

// verify accepts a certificate from the CA of a server's own bus under any name, since that CA signs for nothing else.
// Any other certificate must be for one of the nodes.
func (d destination) verify(state tls.ConnectionState) error {
	leaf := state.PeerCertificates[0]
	options := x509.VerifyOptions{Roots: d.credentials.roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err := leaf.Verify(options)
	isOwnCA := leaf.Issuer.CommonName == "Quorate bus" && slices.Contains(leaf.Issuer.Organization, "Quorate")
	if err == nil && !isOwnCA {
		for _, node := range d.nodes {
			if err = leaf.VerifyHostname(node.Hostname()); err == nil {
				break
			}
		}
	}
	if err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
	return nil
}

func (d destination) loginOptions() ([]nats.Option, error) {
	file := d.credentials
	options := []nats.Option{nats.Name(file.connectionName())}
	if file.User != "" {
		options = append(options, nats.UserInfo(file.User, file.Password))
	}
	if file.Token != "" {
		options = append(options, nats.Token(file.Token))
	}
	if file.Creds != "" {
		options = append(options, nats.UserCredentialBytes([]byte(file.Creds)))
	}
	if file.NkeySeed != "" {
		pair, err := nkeys.FromSeed([]byte(file.NkeySeed))
		if err != nil {
			return nil, unusableCredentials(d.file, err)
		}
		public, err := pair.PublicKey()
		if err != nil {
			return nil, unusableCredentials(d.file, err)
		}
		options = append(options, nats.Nkey(public, pair.Sign))
	}
	if file.roots != nil || file.certificates != nil {
		// With this option, nats.go sends nothing to a server that offers no TLS.
		options = append(options, nats.Secure(&tls.Config{
			Certificates: file.certificates,
			// VerifyConnection takes the place of the standard check, and verifies the chain itself.
			InsecureSkipVerify: true,
			VerifyConnection:   d.verify,
		}))
	}
	return options, nil
}

var certificateAlertPattern = regexp.MustCompile(`tls: (bad certificate|certificate required|unknown certificate authority)`)

// explain says why a node could not be dialled. The code is "unreachable" unless the same attempt would fail again.
func (d destination) explain(node *url.URL, err error) *Error {
	const (
		neededHint    = `Set Options.Credentials or QUORATE_CREDENTIALS. An operator makes that file with "quorate access grant".`
		refusedHint   = `An operator can look the name up with "quorate access list", and grant or readmit it.`
		crowdedHint   = "Look for a program that leaves its connections open, or give each program credentials of its own."
		untrustedHint = "No password was sent. If the server's secret has been rotated since, ask an operator for a new file. Otherwise check the address, that the file is for this bus, and the clocks of both machines."
		outageHint    = `Check the address, and that "quorate server" runs. Running clusters do not depend on it.`
	)
	bus := "the bus at " + node.Host
	text := strings.ToLower(err.Error())
	refused := strings.Contains(text, nats.AUTHORIZATION_ERR) || strings.Contains(text, nats.AUTHENTICATION_EXPIRED_ERR)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case (refused || untrusted) && d.file == "" && node.User == nil:
		return newError("credentials-needed", neededHint, "%s asks for credentials (%v)", bus, err)
	case refused:
		const why = "they are wrong, or have expired or been rotated or revoked"
		return newError("credentials-refused", refusedHint, "%s refuses the credentials: %s", bus, why)
	case strings.Contains(text, nats.MAX_ACCOUNT_CONNECTIONS_ERR):
		return newError("too-many-connections", crowdedHint, "%s allows no more connections with these credentials", bus)
	case certificateAlertPattern.MatchString(text):
		return newError("credentials-needed", neededHint, "%s asks for a client certificate that it trusts", bus)
	case untrusted:
		return newError("bus-untrusted", untrustedHint, "the certificate of %s is not trusted (%v)", bus, err)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return newError("bus-untrusted", untrustedHint, "%s offers no TLS, which the credentials or the URL ask for", bus)
	}
	return newError("unreachable", outageHint, "cannot connect to %s (%v)", bus, err)
}
