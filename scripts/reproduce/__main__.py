"""Repeats tables of docs/results.md, which also lists the files that DATA must hold."""

from scripts.reproduce import cmrc, dureader, generative, opinion, published, small
from scripts.work import run_parts

TABLES = (
    dureader.dureader,
    dureader.dureader_pretrained,
    dureader.dureader_parts,
    cmrc.cmrc_parts,
    dureader.bank,
    published.roberta,
    published.roberta_unspaced,
    published.checkpoints,
    generative.generative,
    generative.generative_free,
    generative.generative_lora,
    generative.generative_student,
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


def main(arguments: list[str] | None = None) -> None:
    run_parts("scripts.reproduce", __doc__, TABLES, noun="table", inline=False, arguments=arguments)


if __name__ == "__main__":
    main()
