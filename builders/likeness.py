# TEMPORARY: now rswt_bench.builders.corpus.similarity (Picture is ImageSignature)
from .corpus.similarity import ImageSignature as Picture
from .corpus.similarity import is_copy, looks_alike

__all__ = ["Picture", "is_copy", "looks_alike"]
