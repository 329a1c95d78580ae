# TEMPORARY: now rswt_bench.builders.labeling.ocr
from ..labeling.ocr import Transcripts as Transcripts
