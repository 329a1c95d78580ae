from .inputs import AuditInput

built_subject = AuditInput.of_splits  # TEMPORARY: now rswt_bench.builders.auditing.inputs.AuditInput.of_splits
