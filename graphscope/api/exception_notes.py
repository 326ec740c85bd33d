"""Adds graphscope's notes to the user's exception."""


def add_note(error: Exception, note: str | None) -> None:
    """An exception that leaves several nested blocks gets the note once."""
    if note is not None:
        notes = vars(error).setdefault("__notes__", [])
        if note not in notes:
            notes.append(note)
