import unicodedata


class LenetError(Exception):
    """Something that the user can mend. The message is one line: the cause, then the remedy."""


def printable(text: str) -> str:
    """With control characters, which a terminal would obey, as visible escapes such as \\x1b."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") else c for c in text
    )


def one_line(error: BaseException) -> str:
    """Another library's exception, short enough to quote."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
