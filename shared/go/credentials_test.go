package quorate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const seed = "SUAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

func save(t *testing.T, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestABadFileIsExplainedWithoutItsSecret(t *testing.T) {
	for text, want := range map[string]string{
		`{"v": 1, "password": hunter2}`:                         "not a JSON object",
		`["hunter2"]`:                                           "not a JSON object",
		`{"v": 2, "password": {"text": "hunter2"}}`:             "it has version 2",
		`{"user": "a", "password": "hunter2"}`:                  `"v" must be 1`,
		`{"v": 1, "password": ["hunter2"]}`:                     "wrong type",
		`{"v": 1, "password": "hunter2"}`:                       "go together",
		`{"v": 1, "token": "hunter2", "cacert": "x"}`:           `unknown field "cacert"`,
		`{"v": 1, "token": "hunter2", "ca": "x"}`:               "not a certificate",
		`{"v": 1, "token": "hunter2", "ca": ""}`:                `"ca" is empty`,
		`{"v": 1, "token": "hunter2", "caFile": null}`:          `"caFile" is empty`,
		`{"v": 1, "cert": "x", "key": "hunter2"}`:               "its private key",
		`{"v": 1, "token": "hunter2", "caFile": "missing.pem"}`: "missing.pem",
	} {
		_, err := readCredentials(save(t, t.TempDir(), "file.json", text))
		if Code(err) != "credentials-unreadable" || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestContentInPlaceOfAPathIsNotQuoted(t *testing.T) {
	_, err := readCredentials(`{"password": "hunter2"}`)
	if Code(err) != "credentials-unreadable" || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestACredsFileIsReadByItselfOrBesideTheFileThatNamesIt(t *testing.T) {
	folder := t.TempDir()
	creds := "-----BEGIN NATS USER JWT-----\ne30\n------END NATS USER JWT------\n" + seed + "\n"
	for _, path := range []string{
		save(t, folder, "user.creds", strings.ReplaceAll(creds, "\n", "\r\n")),
		save(t, folder, "file.json", `{"v": 1, "credsFile": "user.creds"}`),
	} {
		if file, err := readCredentials(path); err != nil || file.Creds != creds {
			t.Errorf("%s: got %q, %v", path, file.Creds, err)
		}
	}
}

func TestAnUnknownFieldIsIgnoredInAFileThatHasACA(t *testing.T) {
	var file credentials
	if err := file.parseJSON([]byte(`{"v": 1, "ca": "x", "later": true}`)); err != nil {
		t.Error(err)
	}
}

func TestFilesMayHaveAByteOrderMark(t *testing.T) {
	for _, format := range []encoding.Encoding{
		unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		folder := t.TempDir()
		write := func(name, text string) string {
			encoded, err := format.NewEncoder().String(text)
			if err != nil {
				t.Fatal(err)
			}
			return save(t, folder, name, encoded)
		}
		if file, err := readCredentials(write("seed", seed+"\r\n")); err != nil || file.NkeySeed != seed {
			t.Errorf("%v: got %q, %v", format, file.NkeySeed, err)
		}
		file, err := readCredentials(write("file.json", `{"v": 1, "credsFile": "seed"}`))
		if err != nil || file.Creds != seed+"\n" {
			t.Errorf("%v: got %q, %v", format, file.Creds, err)
		}
	}
}
