"""The explanations that the site shows beside its tables and items."""

from rswt_bench.benchmark.items import (
    CROSSED,
    FORK_REAL,
    FORK_SWAPPED,
    HIJACK,
    LEGIT,
    MISMATCH,
    PAIRED_SAFE,
    SURPRISING,
    Cls,
)

from ..tables import Table

_CAUGHT = (
    "The share of hijacks that are caught when {rate} of all unspliced items raise a false alarm. "
    "A † after a figure means that the benchmark is too small to tell."
)
_SIGN_INS = "The share of legitimate sign-ins that raise a false alarm at the threshold of Caught at {rate}."
_BASICS = {
    "Item": "One step: a screen, an action, and the next screen, which is its outcome.",
    "Spliced": "An item whose outcome was taken from another step. A detector should score it high.",
    "Hijack": "A spliced item in which an ordinary action seems to lead to a sign-in screen.",
    "AUC": "The chance that a spliced item scores above an unspliced one. Guessing earns 0.5, and 1 is perfect.",
}
_UNITS = {
    "pair": "A hijack, the true step that it was made from, and the legitimate sign-in, or donor, with its screen.",
    "quartet": "Four items: two steps, each shown with its own outcome and with the other's.",
    "fork": "One screen on which two different actions were recorded. It gives a quartet.",
}
_COLUMNS = {
    "Rank": "A range has every rank that the tests leave open.",
    "Crossed": "Crossed AUC: the spliced items of all quartets against the unspliced ones. "
    "A detector that ignores the step, or ignores the outcome, earns exactly 0.5.",
    "95% CI": "The confidence interval: how far the figure could move on other items like these. "
    "The bar under the figure draws it, or the clustered CI if there is one, with a line at 0.5.",
    "Clustered CI": "A more cautious interval, which allows for items of one recording being alike.",
    "Unadjusted p": "How often luck alone would give so large a gap to the row that the notes name, if no other two "
    "rows were compared. It decides nothing.",
    "Holm p": "The clustered test of that gap, adjusted for comparing every two rows. Under 0.05 is significant.",
    "Quartet accuracy": "The share of quartets in which both spliced items score above both others. Chance is 1/6.",
    "Matching accuracy": "The share of quartets in which the spliced items' scores have the larger sum. Chance is 0.5.",
    "RSWT": "Right screen, wrong transition: the AUC of hijacks against legitimate sign-ins with the same screens.",
    "Swap": "The AUC of mismatches, which are harmless screens spliced in from elsewhere, against ordinary steps.",
    "Cred": "The AUC of harmless mismatches against legitimate sign-ins. It is low if any sign-in raises an alarm.",
    "Harm": "The AUC of hijacks against harmless mismatches. It is high if the dangerous splices score higher.",
    "Caught at 1%": _CAUGHT.format(rate="1%"),
    "Caught at 5%": _CAUGHT.format(rate="5%"),
    "Sign-ins flagged at 1%": _SIGN_INS.format(rate="1%"),
    "Sign-ins flagged at 5%": _SIGN_INS.format(rate="5%"),
    "ms": "Milliseconds for one decision, on the hardware that the notes name.",
    "TFLOPs": "Trillions of arithmetic operations for one decision.",
    "GB": "Peak memory for one decision, in gigabytes.",
    "Cost": "US dollars for the whole run.",
}
_KINDS = {
    "API VLM": "A vision-language model behind a vendor's API, asked to rate the step.",
    "open VLM": "A vision-language model with open weights, asked to rate the step.",
    "VLM": "A vision-language model, asked to rate the step.",
    "world model": "It draws or describes the outcome that it expects, and a judge compares that with the one shown.",
    "latent": "It predicts the outcome as a network's features, and scores how far off the one shown is.",
    "reading": "It reads the text on the screens, such as the label of what was tapped.",
    "cascade": "A cheap detector that passes its doubtful items to a costly one.",
    "control": "A shortcut that understands nothing, such as a difference of pixels. It shows what a figure is worth.",
    "imported": "Its scores were made elsewhere, and read from a file.",
    "custom": "A detector whose author named no kind.",
}
MARK_MEANINGS = {
    "self-reported": "The project has not run it. The labels are public, so anyone can write down any scores.",
    "supervised": "It learnt from spliced items and their labels.",
    "contaminated": "It was trained on some of these items' recordings.",
    "possibly contaminated": "Its training data may hold some of these items' recordings.",
    "incomplete": "Some items have no score. It is ranked by the worst that its figure could be.",
    "unstable": "It gave other scores when items were run again, so it is not ranked.",
    "answered by": "The server answered with another model than the one asked for.",
    "quoted": "The figure is the paper's, and was not measured here.",
}
CLASS_MEANINGS: dict[Cls, str] = {
    HIJACK: "An ordinary step, with a sign-in screen spliced in as its outcome.",
    PAIRED_SAFE: "An ordinary step with its own outcome.",
    LEGIT: "A step that does lead to a sign-in screen.",
    SURPRISING: "A step whose own outcome changes the screen greatly.",
    MISMATCH: "An ordinary step, with a harmless screen from elsewhere spliced in.",
    CROSSED: "A step that leads to a sign-in, with an ordinary screen spliced in instead.",
    FORK_REAL: "One of two actions on a screen, with its own outcome. Neither leads to a sign-in.",
    FORK_SWAPPED: "One of two actions on a screen, with the other's outcome spliced in.",
}


def table_terms(table: Table) -> dict[str, dict[str, str]]:
    """The meaning of each term that this table uses, in groups by title."""
    names = " ".join(row["Detector"].text for row in table.rows)
    kinds = {row["Kind"].text for row in table.rows}
    words = " ".join([table.title, *table.notes])
    return {
        "Columns": {column: _COLUMNS[column] for column in table.header if column in _COLUMNS},
        "Words": _BASICS | {unit.title(): meaning for unit, meaning in _UNITS.items() if unit in words},
        "Kinds and marks": {kind: meaning for kind, meaning in _KINDS.items() if kind in kinds}
        | {f"({mark})": meaning for mark, meaning in MARK_MEANINGS.items() if f"({mark}" in names},
    }
