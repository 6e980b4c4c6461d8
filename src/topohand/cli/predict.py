"""`topohand predict INPUT`"""

import sys

import tyro

from topohand.errors import InputError
from topohand.pipeline.job import Predict
from topohand.pipeline.outputs import OUT_SUFFIXES


def main(arguments: list[str]) -> None:
    options = tyro.cli(Predict, prog="topohand predict", args=arguments)
    out = options.out
    if out and out.suffix.lower() not in OUT_SUFFIXES and (out.is_dir() or not out.suffix):
        from topohand.pipeline.batch import predict_all

        predict_all(options, out)
    elif options.cluster or options.workers is not None or options.format != "jsonl":
        raise InputError("--workers, --cluster and --format need a folder as --out")
    else:
        print(options.run(), file=sys.stderr)
