"""The `gradtable` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from nn.demo import mnist, xor


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="gradtable", description="Learn XOR, check its gradients and draw its graphs."
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(),
        metavar="FOLDER",
        help="where to write the drawings (default: here)",
    )
    digits = parser.add_subparsers(dest="command").add_parser(
        "mnist", help="train on MNIST instead"
    )
    digits.add_argument(
        "--data", type=Path, metavar="FOLDER", help="the MNIST files (default: download them once)"
    )
    options = parser.parse_args(arguments)
    try:
        if options.command == "mnist":
            mnist(options.data)
        else:
            xor(options.out)
    except (OSError, ValueError, ImportError) as error:
        sys.exit(f"gradtable: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
