"""What reading or scoring a file counted, in words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from mrc_dist.cli.text import counted

_CAUSES_SHOWN = 10


def count_lines(counts: Mapping[str, int], examples: int) -> Iterator[str]:
    """A count whose reason begins with "mean" is a total over the examples."""
    for reason, count in sorted(counts.items()):
        amount = f"{count / max(examples, 1):.1f}" if reason.startswith("mean") else f"{count:,}"
        yield f"  {amount:>7}  {reason}"


def retrieval_warning(counts: Mapping[str, int]) -> Iterator[str]:
    found = counts.get("retrieved: passages that hold the answer", 0)
    missed = counts.get("retrieved: passages without the answer's very words", 0)
    if found < missed:
        yield (
            f"  warning: the passages of only {found:,} of {found + missed:,} rows hold their "
            "answer. Copy each answer from the documents, word for word, and check data.corpus."
        )


def unread_lines(unread: Mapping[str, str]) -> Iterator[str]:
    """The commonest causes, each with one of its files."""
    by_cause = defaultdict(list)
    for url, cause in unread.items():
        by_cause[cause].append(url)
    if unread:
        yield f"{counted(len(unread), 'file was', 'files were')} not read:"
    for cause, urls in sorted(by_cause.items(), key=lambda item: -len(item[1]))[:_CAUSES_SHOWN]:
        yield f"  {len(urls):>7,}  {cause} ({'such as ' if urls[1:] else ''}{urls[0]})"
