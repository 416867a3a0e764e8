"""BiDAF (Seo et al., 2017), which is the Mixed model without its self-attention."""

from mrc_dist.tasks.multidoc.models.mixed import Mixed

KEYS = "embedding freeze_embedding features dropout hidden"


class BiDAF(Mixed):
    may_attend = False
