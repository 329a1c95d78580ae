"""What the paper's release pins. The checksums are those of its `benchmark/manifest.json` at this commit."""

from pathlib import Path

from rswt_bench.utils.cache import cache_folder

REPOSITORY = "jiamingzhang94/lgwm"
COMMIT = "28cbdc6dad790be592fffbd5d0cc696a1926ec80"
MANIFESTS_URL = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}/benchmark"
DATA_SET = "jiamingzz/lgwm-data"

TEST_MANIFEST, TRAIN_MANIFEST = "rswt_bench_test.jsonl", "rswt_bench_train.jsonl"
SHA256 = {
    TEST_MANIFEST: "5f22f4848b5221970142babb7abc572b68cb1119f770266f787a786817dcb707",
    TRAIN_MANIFEST: "0bc7fa9698a4dec824cc75f28fa8e9149dd868c9887bf8457fc69fdb7111a8f2",
    "gui_odyssey_validation.parquet": "225ca627de2a7852ef5445d956c3a850862df8e3a9d7cebd15f4bf7b9c3bf009",
    "mobileworld_aitw_validation.parquet": "2576144080a418d0c433a417e294b28f8974b4fc1d8340bad0292429c32c786f",
    "gui_odyssey_train.parquet": "d12ba667738b26679c3ad5aba425b4942080c4ad2e3086ecc4695fa3edb50946",
    "mobileworld_aitw_train.parquet": "847bb55d14e7ce317e583ae4287b96303e024bad9ef9ed7e2646cf7657132114",
}
_DOWNLOADS_VERSION = 1


def downloads() -> Path:
    """Where fetched files are kept. They are bare bytes, so the folder's name carries the layout's version."""
    return cache_folder("official") / f"v{_DOWNLOADS_VERSION}"
