from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mrc_dist.settings import Config, Count, Custom, DataSettings, Location, Share
from mrc_dist.tasks.encoder_settings import EncoderSettings


class ExtractiveData(DataSettings):
    window_pieces: Count = 384
    window_advance: Count = 128
    question_pieces: Count = 64
    recurring_spans: bool = False

    @model_validator(mode="after")
    def _room_for_context(self) -> Self:
        if self.window_pieces < self.question_pieces + 8:
            raise ValueError("window_pieces must exceed question_pieces by at least 8")
        return self


class ExtractiveModel(EncoderSettings):
    type: Literal["span", "qass", "calibrated"] | Custom = "span"
    encoder: Location = "google-bert/bert-base-uncased"
    dropout: Share = 0.1
    own_head: Literal["auto"] | bool = "auto"
    gates: Annotated[int, Field(ge=1, le=3)] = 2
    kl: Literal["smoothed", "dropout", "none"] = "smoothed"
    kl_weight: Annotated[float, Field(ge=0)] = 1.0
    smoothing: Share = 0.1
    answer_pieces: Count = 30
    abstain: Literal["auto"] | bool = "auto"

    @property
    def marks_question(self) -> bool:
        return self.type != "span"


class TaskConfig(Config):
    data: ExtractiveData = ExtractiveData()
    model: ExtractiveModel = ExtractiveModel()

    @model_validator(mode="after")
    def _head_can_pretrain(self) -> Self:
        if self.data.recurring_spans and not self.model.marks_question:
            raise ValueError("data.recurring_spans needs model.type=qass or calibrated")
        return self
