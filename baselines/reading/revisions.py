"""The frozen models on the hub that these detectors use. Naming them needs no PyTorch."""

TEXT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ICON_MODEL = "google/siglip2-base-patch16-224"
REVISIONS = {
    TEXT_MODEL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ICON_MODEL: "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
}
