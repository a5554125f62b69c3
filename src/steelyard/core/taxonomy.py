"""The classes that a failure can have. An experiment's `taxonomy` adds its own."""

VERSION = 1

TARGET_FAILURES = (
    "schema_failure",
    "invalid_output",
    "invalid_evidence_reference",
    "missing_required_fact",
    "unsupported_claim",
    "abstention_failure",
    "review_routing_failure",
    "critical_policy_failure",
    "target_error",
    "other",
)

# These two describe the measurement, not the target.
GRADER_DISAGREEMENT = "grader_disagreement"
EVALUATION_ERROR = "evaluation_error"
