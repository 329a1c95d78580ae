from .data_card import checksum_warning

mismatch = checksum_warning  # TEMPORARY: now rswt_bench.builders.cards.data_card.checksum_warning
