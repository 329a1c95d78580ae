from .data_card import data_card as data_card  # TEMPORARY: now rswt_bench.builders.cards.data_card
