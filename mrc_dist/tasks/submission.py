from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mrc_dist import storage
from mrc_dist.shards.format import Example
from mrc_dist.tasks.protocol import Decoder, Prediction


@contextmanager
def prediction_file(
    url: str, decoder: Decoder, official: bool
) -> Iterator[Callable[[Example, Prediction], None]]:
    """A function that adds one question's answer, as a JSON line or in the benchmark's format."""
    opening, between, closing = decoder.submission_frame if official else (b"", b"", b"")
    with storage.writing(url) as file:

        def add(example: Example, prediction: Prediction) -> None:
            file.write(between if file.tell() > len(opening) else b"")
            line = (
                decoder.submission(example, prediction) if official else storage.to_json(prediction)
            )
            file.write(line)

        file.write(opening)
        yield add
        file.write(closing)
