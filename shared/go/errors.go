package quorate

import (
	"errors"
	"fmt"
)

// Error is a refusal, a failed operation or an outage. Programs may branch on its Code, which is stable. The codes are
// listed in docs/reasons.md.
type Error struct {
	Reason
	// Details holds more that the caller should know, such as the plan of an import that was refused.
	Details map[string]any

	cause error
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s (%s)", e.Message, e.Code)
}

func (e *Error) Unwrap() error {
	return e.cause
}

// Code returns the code of the [Error] in err's chain, or "" if there is none.
func Code(err error) string {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Code
	}
	return ""
}

func newError(code, hint, format string, args ...any) *Error {
	return &Error{Reason: Reason{Code: code, Message: fmt.Sprintf(format, args...), Hint: hint}}
}

func (e *Error) causedBy(cause error) *Error {
	wrapped := *e
	wrapped.cause = cause
	return &wrapped
}

func invalidRequest(format string, args ...any) *Error {
	return newError("invalid-request", "Correct it and try again. Nothing was changed.", format, args...)
}

func unreadableAnswer(cause error) *Error {
	const hint = "Check that client and server are the same version of Quorate."
	return newError("answer-unreadable", hint, "the server's answer cannot be read (%v)", cause).causedBy(cause)
}

func closedError() *Error {
	return newError("closed", "Connect again.", "this connection has been closed")
}
