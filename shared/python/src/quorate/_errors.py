from typing import Any


class QuorateError(Exception):
    """A refusal, a failed operation or an outage.

    Programs may branch on `code`, which is stable. The codes are listed in docs/reasons.md. `details` holds more that
    the caller should know, such as the plan of an import that was refused.
    """

    def __init__(
        self, code: str, message: str, hint: str, host: str | None = None, details: dict[str, Any] | None = None
    ) -> None:
        super().__init__(code, message, hint, host, details)
        self.code = code
        self.message = message
        self.hint = hint
        self.host = host
        self.details = details

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


def invalid_request(message: str) -> QuorateError:
    return QuorateError("invalid-request", message, "Correct it and try again. Nothing was changed.")


def unreadable_answer(why: object) -> QuorateError:
    hint = "Check that client and server are the same version of Quorate."
    return QuorateError("answer-unreadable", f"the server's answer cannot be read ({why})", hint)


def unreachable(service: str, why: str) -> QuorateError:
    hint = 'Check that "quorate server" runs on this bus. Running clusters do not depend on it.'
    return QuorateError("unreachable", f"no {service} answers ({why})", hint)
