"""The environment variables that Classroom 50's runner sets."""

RUNNER = {
    "CLASSROOM": "gpu",
    "ASSIGNMENT": "a3",
    "SUBMISSION_TAG": "submit/2026-12-01T10-00-00Z-abc1234",
    "COMMIT_URL": "https://example.org/commit",
    "RELEASE_URL": "https://example.org/release",
}
