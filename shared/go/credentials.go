package quorate

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// credentials is the file that "The credentials file" in docs/access.md describes.
type credentials struct {
	V         int      `json:"v"`
	URLs      []string `json:"urls"`
	Name      string   `json:"name"`
	Role      string   `json:"role"`
	Managed   bool     `json:"managed"`
	User      string   `json:"user"`
	Password  string   `json:"password"`
	Token     string   `json:"token"`
	NkeySeed  string   `json:"nkeySeed"`
	Creds     string   `json:"creds"`
	CredsFile string   `json:"credsFile"`
	CA        string   `json:"ca"`
	CAFile    string   `json:"caFile"`
	Cert      string   `json:"cert"`
	CertFile  string   `json:"certFile"`
	Key       string   `json:"key"`
	KeyFile   string   `json:"keyFile"`

	roots        *x509.CertPool
	certificates []tls.Certificate
}

var (
	seedPattern    = regexp.MustCompile(`(?m)^SU[A-Z2-7]{56}$`)
	contentPattern = regexp.MustCompile(`^\s*(\{|-----|SU[A-Z2-7]{56})`)
)

func unusableCredentials(path string, why error) *Error {
	const hint = `Give a file that "quorate access grant" wrote, or see "The credentials file" in docs/access.md.`
	return newError("credentials-unreadable", hint, "the credentials in %s cannot be used: %v", path, why).causedBy(why)
}

// readCredentials reads Quorate's own format, a NATS .creds file or an nkey seed. No error quotes a secret.
func readCredentials(path string) (credentials, error) {
	if contentPattern.MatchString(path) {
		why := errors.New("it takes the path of a file, not its content")
		return credentials{}, unusableCredentials("Options.Credentials", why)
	}
	var file credentials
	if err := file.load(path); err != nil {
		return credentials{}, unusableCredentials(path, err)
	}
	return file, nil
}

// readText reads UTF-8, or UTF-16 with a byte order mark.
func readText(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return strings.TrimSpace(strings.ReplaceAll(string(data), "\r\n", "\n")) + "\n", err
}

func (c *credentials) load(path string) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	if seed := seedPattern.FindString(text); seed != "" {
		if strings.Contains(text, "NATS USER JWT") {
			c.Creds = text
		} else {
			c.NkeySeed = seed
		}
		return nil
	}
	if err := c.parseJSON([]byte(text)); err != nil {
		return err
	}
	if err := c.readLinkedFiles(filepath.Dir(path)); err != nil {
		return err
	}
	if (c.User == "") != (c.Password == "") {
		return errors.New(`"user" and "password" go together`)
	}
	return c.parsePEM()
}

func (c *credentials) parseJSON(data []byte) error {
	err := json.Unmarshal(data, c)
	if c.V > 1 {
		return fmt.Errorf("it has version %d, and this client reads version 1", c.V)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return fmt.Errorf("%q has the wrong type", mismatch.Field)
	}
	if err != nil {
		// The parser's own message quotes the text at the fault, which may be part of the password.
		return errors.New("it is not a JSON object, a NATS .creds file or an nkey seed")
	}
	if c.V != 1 {
		return errors.New(`"v" must be 1`)
	}
	if c.CA != "" || c.CAFile != "" {
		return nil
	}
	// An empty or unknown field may have been meant as "ca", and the password would then be sent without TLS.
	var given fields
	if err := json.Unmarshal(data, &given); err != nil {
		return err
	}
	for name, value := range given {
		if value == nil || value == "" {
			return fmt.Errorf("%q is empty", name)
		}
	}
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	return strict.Decode(c)
}

func (c *credentials) readLinkedFiles(folder string) error {
	links := map[*string]string{&c.CA: c.CAFile, &c.Cert: c.CertFile, &c.Key: c.KeyFile, &c.Creds: c.CredsFile}
	for field, path := range links {
		if path == "" {
			continue
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(folder, path)
		}
		text, err := readText(path)
		if err != nil {
			return err
		}
		*field = text
	}
	return nil
}

func (c *credentials) parsePEM() error {
	if c.CA != "" {
		c.roots = x509.NewCertPool()
		if !c.roots.AppendCertsFromPEM([]byte(c.CA)) {
			return errors.New("ca: not a certificate in PEM")
		}
	}
	if c.Cert != "" || c.Key != "" {
		pair, err := tls.X509KeyPair([]byte(c.Cert), []byte(c.Key))
		if err != nil {
			return errors.New(`"cert" and "key" must be a certificate and its private key in PEM`)
		}
		c.certificates = []tls.Certificate{pair}
	}
	return nil
}
