from enum import StrEnum


class Egress(StrEnum):
    """A category of content. It leaves the machine only if `egress:` lists it."""

    RAW_INPUTS = "raw_inputs"
    RAW_OUTPUTS = "raw_outputs"
    JUDGE_RATIONALES = "judge_rationales"
    ARTIFACTS = "artifacts"
    ERROR_DETAIL = "error_detail"
    SYSTEM_CONFIG = "system_config"
    LABEL_NOTES = "label_notes"
    SPAN_NAMES = "span_names"
