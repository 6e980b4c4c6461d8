"""The `topohand` command. Each subcommand is a module, imported only when it is called."""

import atexit
import gc
import io
import os
import sys
from contextlib import nullcontext
from importlib import import_module
from typing import NoReturn

from topohand.errors import complaint, needs_extra

_COMMANDS = {
    "demo": "run on a bundled sample and write an image",
    "predict": "find the hands in images, recordings or a live camera",
    "view": "show them, or saved results, in Rerun",
    "convert": "write saved results in another format",
    "calibrate": "find the poses of several cameras from a moving hand",
    "synth": "render a labelled set of colour and depth frames",
    "train": "train a network on renders, photos or a benchmark",
    "ablate": "train and tabulate the rows of the papers' ablations",
    "evaluate": "score a model or predictions on a benchmark or your own labels",
    "export": "turn training runs into weights for --model",
}
_NEED_TRAIN_EXTRA = ("synth", "train", "ablate", "evaluate", "export")


def main(arguments: list[str] | None = None) -> None:
    # Were it closed, `print` would put the messages among the rows.
    sys.stderr = sys.stderr or io.StringIO()
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        listing = "\n".join(f"  {name:10}{purpose}" for name, purpose in _COMMANDS.items())
        print(f"usage: topohand COMMAND [--help]\n\n{listing}")
    elif command == "--version":
        from importlib.metadata import version

        print(version("topohand"))
    elif command in _COMMANDS:
        _run(command, rest)
    else:
        _fail(f"there is no command {command!r}; choose from {', '.join(_COMMANDS)}")


def _run(command: str, arguments: list[str]) -> None:
    # Python would sweep every library's objects on its way out, for longer than a photo takes.
    atexit.register(gc.freeze)
    try:
        with needs_extra("train") if command in _NEED_TRAIN_EXTRA else nullcontext():
            import_module(f"topohand.cli.{command}").main(arguments)
    except BrokenPipeError:
        # The reader has seen enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if not (line := complaint(error)):
            raise
        _fail(line)


def _fail(message: str) -> NoReturn:
    print(f"topohand: {message}", file=sys.stderr)
    sys.exit(2)
