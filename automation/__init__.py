"""The steps of the GitHub Actions workflows. docs/contributing/automation.md describes them."""
