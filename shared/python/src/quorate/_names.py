"""Checks what goes into a subject, where a dot, a wildcard or a space would change the meaning."""

import re

from ._errors import invalid_request


def parse_name(what: str, name: str) -> str:
    """Returns the name of a cluster or a host in lower case."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name):
        rule = 'use 1 to 63 letters, digits, "-" or "_", starting with a letter or digit'
        raise invalid_request(f"{what}: {name!r} is not a name: {rule}")
    return name.lower()


def parse_operation_id(operation_id: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", operation_id):
        raise invalid_request('operation: expected 1 to 64 letters, digits, "-" or "_"')
    return operation_id
