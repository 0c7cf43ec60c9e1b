"""Working through the files that a command was given."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from thct_jax.errors import SetupError, UserError
from thct_jax.formats.labels.spelling import as_unicode
from thct_jax.progress import say

File = TypeVar("File")


def try_each(files: Sequence[File], work: Callable[[File], None], failure: str) -> None:
    """A bad file does not stop the others. `failure` ends the sentence that counts them."""
    failed = 0
    for file in files:
        try:
            work(file)
        except SetupError:
            raise
        except UserError as error:
            say(as_unicode(str(error)))
            failed += 1
    if failed:
        raise UserError(f"{failed} of {len(files)} {failure}.")
