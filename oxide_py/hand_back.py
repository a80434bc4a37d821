"""How a command that runs in a fork of the compile server returns to the process that asked."""

_has_caller = False


class _HandBack(BaseException):
    pass


def note_caller() -> None:
    global _has_caller
    _has_caller = True


def hand_back() -> None:
    """In such a fork, stop and have the caller run the command itself.

    For cargo and rustup, which may ask for a password on the caller's terminal.
    """
    if _has_caller:
        raise _HandBack
