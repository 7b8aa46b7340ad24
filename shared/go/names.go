package quorate

import (
	"regexp"
	"strings"
)

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)
	idPattern   = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
)

// parseName returns the name of a cluster or a host in lower case. A dot, a wildcard or a space in it would change the
// subject that it goes into.
func parseName(what, name string) (string, error) {
	if !namePattern.MatchString(name) {
		const rule = `use 1 to 63 letters, digits, "-" or "_", starting with a letter or digit`
		return "", invalidRequest("%s: %q is not a name: %s", what, name, rule)
	}
	return strings.ToLower(name), nil
}

func checkOperationID(id string) error {
	if !idPattern.MatchString(id) {
		return invalidRequest(`operation: expected 1 to 64 letters, digits, "-" or "_"`)
	}
	return nil
}
