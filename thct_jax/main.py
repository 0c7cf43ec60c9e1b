"""The command line: parses flags and calls one function of `commands`."""

import argparse
import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from thct_jax.commands import ctrl_c
from thct_jax.errors import Stopped, UserError
from thct_jax.huge_pages import restart_with_huge_pages

_REMEDIES: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some disk space."),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Check the permissions."),
}


def launch() -> None:
    """`main`, as a process of its own."""
    with ctrl_c.ending_on_ctrl_c():
        restart_with_huge_pages()
        # At the default of 700, garbage collection takes a third of imports and tracing.
        gc.set_threshold(50_000)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a letter.
        main()


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments and arguments[0].startswith("-") and arguments[0] not in ("-h", "--help"):
        arguments.insert(0, "train")
    flags = vars(_parser(arguments).parse_args(arguments or ["--help"]))
    try:
        flags.pop("command")(**flags)
        sys.stdout.flush()
    except UserError as error:
        sys.exit(f"thct: {error}")
    except BrokenPipeError:  # The reader has closed the pipe, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the flush at exit.
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remedy = _REMEDIES.get(error.errno, "Check the path.")
        sys.exit(f"thct: {where}{error.strerror or error}. {remedy}")
    except RuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        sys.exit("thct: The device ran out of memory. Lower --config.batch_size, or free some.")
    except Stopped as stopped:
        print(stopped, file=sys.stderr)
        sys.exit(128 + stopped.signal_number)
    except KeyboardInterrupt:
        sys.exit(ctrl_c.STATUS)


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    # Imported here, so that Ctrl-C is handled during the imports.
    from thct_jax.commands import converting, labelling, preparing, training

    parser = argparse.ArgumentParser(
        prog="thct", description="Skeleton-based interaction recognition with THCT-Net."
    )
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    config_flags = {word.partition("=")[0] for word in arguments if word.startswith("--config.")}
    preparing.add_commands(subparsers)
    training.add_commands(subparsers, config_flags)
    labelling.add_commands(subparsers)
    converting.add_commands(subparsers)
    return parser


if __name__ == "__main__":
    launch()
