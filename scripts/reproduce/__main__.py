"""Repeats tables of docs/results.md, which also lists the files that DATA must hold."""

import argparse
from pathlib import Path

from mrc_dist.config.values import read_value
from mrc_dist.errors import UserError
from scripts.reproduce import cmrc, dureader, opinion, published, small
from scripts.reproduce.work import Work

TABLES = {
    table.__name__: table
    for table in (
        dureader.dureader,
        dureader.dureader_pretrained,
        dureader.dureader_parts,
        cmrc.cmrc_parts,
        dureader.bank,
        published.roberta,
        published.roberta_unspaced,
        published.checkpoints,
        cmrc.ensemble,
        cmrc.claims,
        small.readers,
        opinion.opinion_readers,
        opinion.opinion_transformer,
        opinion.opinion_ablation,
        small.fewshot,
        small.selection,
        small.selection_ablation,
    )
}


def main(arguments=None):
    parser = argparse.ArgumentParser(
        prog="python -m scripts.reproduce",
        description=__doc__,
        epilog="tables:\n" + "\n".join(f"  {name:21}{t.__doc__}" for name, t in TABLES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("data", metavar="DATA", type=Path, help="the folder of public files")
    parser.add_argument("work", metavar="WORK", type=Path, help="what it holds is not made again")
    parser.add_argument(
        "rest", metavar="TABLE | KEY=VALUE", nargs="*", help="by default all tables"
    )
    parser.add_argument("--inline", action="store_true", help="train without Ray")
    given = parser.parse_intermixed_args(arguments)
    try:
        names = [one for one in given.rest if "=" not in one]
        pairs = (one.split("=", 1) for one in given.rest if "=" in one)
        overrides = {key: read_value(text, key) for key, text in pairs}
        if unknown := [name for name in names if name not in TABLES]:
            raise UserError(f"There is no table {unknown[0]}. There are: {', '.join(TABLES)}.")
        work = Work(given.data.absolute(), given.work.absolute(), overrides, given.inline)
        for name in names or TABLES:
            print(f"## {name}\n", flush=True)
            TABLES[name](work)
    except UserError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
