"""`mmad_hf`: a transformers back end that computes what an image's questions share only once."""

from mmad_tasks.models.local.model import MMADHF

__all__ = ["MMADHF"]
