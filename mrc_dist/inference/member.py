"""One trained model, loaded."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError

from mrc_dist import storage
from mrc_dist.artifacts.model_folder import read_config, read_weights
from mrc_dist.errors import UserError
from mrc_dist.nn.weights import set_weights
from mrc_dist.shards import plan
from mrc_dist.shards.format import Example
from mrc_dist.tasks import Task
from mrc_dist.tasks.protocol import Probabilities


class Member:
    def __init__(self, url: str, device: torch.device, trust_code: bool) -> None:
        try:
            with storage.local_copy(url) as folder:
                self.config = read_config(folder)
                if self.config.model.custom and not trust_code:
                    raise UserError(
                        f"{url} holds code of its own, for {self.config.model.type}. If you trust "
                        "it, add --trust-code (or trust_code=True)."
                    )
                self._load(folder)
        except UserError:
            raise
        except (FileNotFoundError, SafetensorError, ValueError) as error:
            raise UserError(f"The model in {url} is damaged: {error}") from error
        self._device = device
        self._network.to(device).eval()

    def _load(self, folder: Path) -> None:
        config = self.config
        task = Task(config.task)
        self.preparer = task.preparer(config, folder)
        self.decoder = task.decoder(config, folder)
        self._reader = task.reader(config, folder)
        with torch.random.fork_rng(devices=[]):  # leave the caller's random numbers alone
            self._network = self._reader.build(pretrained=False)
        set_weights(self._network, read_weights(folder))
        # Members that agree on this make the same examples of a record.
        keys = [config.flat()[key] for key in self.preparer.example_keys(training=False)]
        words = [folder / name for name in ("dictionary.txt", "tokenizer.json")]
        self.view = repr([keys, [storage.digest(str(path)) for path in words if path.exists()]])

    def predictor(self) -> Callable[[list[Example]], list[Probabilities]]:
        """For rounds, in the batches of a run's own evaluation, so the answers are its own."""
        predict = self._reader.predictor(self._network, self._device)

        @torch.no_grad()
        def of_round(examples: list[Example]) -> list[Probabilities]:
            lengths = np.array([example["length"] for example in examples])
            found: dict[int, Probabilities] = {}
            for batch in plan.evaluation_batches(lengths, self.config.train.eval_batch_size):
                found.update(zip(batch, predict([examples[i] for i in batch]), strict=True))
            return [found[position] for position in range(len(examples))]

        return of_round
