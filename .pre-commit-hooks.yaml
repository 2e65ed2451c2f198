- id: torchmatrix
  name: torchmatrix
  description: Fail on code that is certain to break, or to change silently, on the target torch.
  entry: torchmatrix check --no-run --fail-on silent,breaks
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
